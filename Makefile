# Every target sets up what it needs in .venv, or in the virtual environment that is active.
PYTHON ?= python3
VENV ?= $(or $(VIRTUAL_ENV),.venv)
BIN := $(abspath $(VENV))/bin
BUILD ?= build/dev
export PATH := $(BIN):$(PATH)

.PHONY: dev

# Builds the extension into xruntime/. The lock lets several shells ask at once.
dev:
	@mkdir -p $(BUILD)
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja -DCMAKE_BUILD_TYPE=Release \
		-DPython_EXECUTABLE=$(BIN)/python -Dpybind11_DIR=$$($(BIN)/python -m pybind11 --cmakedir)
	flock $(BUILD) sh -c 'ninja -C $(BUILD) -j3 -k0 && cmake --install $(BUILD) --prefix .'
