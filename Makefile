# Every target sets up what it needs: in the active virtual environment, or else in .venv.
PYTHON ?= python3
VENV ?= $(or $(VIRTUAL_ENV),.venv)
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)
export ORT_DISABLE_TELEMETRY := 1

NATIVE := $(shell find native -name '*.h' -o -name '*.cpp')
CONFIGURE = cmake -S . -G Ninja -DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE=$(BIN)/python \
	-Dpybind11_DIR=$$(python -m pybind11 --cmakedir)
group = $(VENV)/.xruntime-$(1)

.PHONY: demo test dev lint fuzz sanitize emulate bench clean

demo: dev
	python examples/reshape_and_rerun.py

test: dev $(call group,test)
	python -m pytest

# Builds the extension into xruntime/.
dev: $(call group,build)
	test -f build/dev/build.ninja || $(CONFIGURE) -B build/dev
	flock build/dev sh -c 'cmake --build build/dev && cmake --install build/dev --prefix .'

lint: dev $(call group,test) $(call group,lint)
	ruff check .
	ruff format --check .
	mypy
	clang-format --dry-run --Werror $(NATIVE)
	tools/tidy build/dev

fuzz: dev $(call group,test)
	XRT_FUZZ_EXAMPLES=20000 python -m pytest tests/runtime/test_stateful.py

sanitize: $(call group,build) $(call group,test)
	$(CONFIGURE) -B build/address -DXRT_SANITIZE=address,undefined
	tools/sanitize build/address
	$(CONFIGURE) -B build/thread -DXRT_SANITIZE=thread
	tools/sanitize build/thread

emulate: dev $(call group,test)
	tools/emulate

bench: dev $(call group,test) $(call group,bench)
	python -m pip uninstall --quiet --yes openvino-telemetry
	python benchmarks/all.py

clean:
	rm -rf build xruntime/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(call group,%): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
