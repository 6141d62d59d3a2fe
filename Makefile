# Every target sets up what it needs: in the active virtual environment, or else in .venv.
PYTHON ?= python3
VENV ?= $(or $(VIRTUAL_ENV),.venv)
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)
export ORT_DISABLE_TELEMETRY := 1
# Python compiles the few modules that are imported, where pip would compile all of PyTorch.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := -m pip install --quiet --no-compile

NATIVE := $(shell find native -name '*.h' -o -name '*.cpp')
configure = cmake -S . -G Ninja -DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE=$(1) \
	-Dpybind11_DIR=$$($(1) -m pybind11 --cmakedir)
CONFIGURE = $(call configure,$(BIN)/python)
NEWEST_PYTHON := 3.15
NEWEST := $(CURDIR)/build/python$(NEWEST_PYTHON)
QUICK_TESTS := tests/tracing tests/splitting tests/graph tests/upstream tests/insight tests/ops/test_interface.py \
	$(addprefix tests/runtime/test_,arrays.py caches.py errors.py lifecycle.py neighbours.py processes.py)
WORKERS ?= 2
PYTEST = -m pytest --numprocesses $(WORKERS) --dist worksteal
group = $(VENV)/.xruntime-$(1)

.PHONY: demo test test-slow test-newest dev requirements lint docs fuzz sanitize emulate bench clean

demo: dev
	python examples/reshape_and_rerun.py

test: dev $(call group,test)
	python $(PYTEST)

test-slow: dev $(call group,test)
	python $(PYTEST) -m slow

# A sample of the tests on the newest Python and NumPy. Only the bindings depend on Python, so only they are built again.
test-newest: dev $(NEWEST)/.xruntime
	$(call configure,$(NEWEST)/bin/python) -B build/newest -DXRT_KERNELS_FROM=$(CURDIR)/build/dev
	cmake --build build/newest
	cmake --install build/newest --prefix .
	$(NEWEST)/bin/python $(PYTEST) $(QUICK_TESTS)

# Builds the extension into xruntime/, and the bytecode as pip would: Python may have been told to write none.
dev: $(call group,build)
	test -f build/dev/build.ninja || $(CONFIGURE) -B build/dev
	flock build/dev sh -c 'cmake --build build/dev && cmake --install build/dev --prefix .'
	python -m compileall -q xruntime

# All that lint, docs, test and test-newest install. Under `make -j`, it arrives while the extension is built.
requirements: $(call group,test) $(call group,lint) $(call group,docs) $(NEWEST)/.xruntime

lint: dev $(call group,test) $(call group,lint)
	ruff check .
	ruff format --check .
	mypy
	clang-format --dry-run --Werror $(NATIVE)
	tools/tidy build/dev

# The site, in build/site. It reads the source, so it needs no extension.
docs: $(call group,docs)
	mkdocs build --strict

fuzz: dev $(call group,test)
	XRT_FUZZ_EXAMPLES=20000 python -m pytest tests/runtime/test_stateful.py
	python -m tests.onnx.fuzz_models -2000 2000
	python -m tests.onnx.fuzz_cache 0 200

sanitize: $(call group,build) $(call group,test)
	$(CONFIGURE) -B build/address -DXRT_SANITIZE=address,undefined
	tools/sanitize build/address
	$(CONFIGURE) -B build/thread -DXRT_SANITIZE=thread
	tools/sanitize build/thread

emulate: dev $(call group,test)
	tools/emulate

bench: dev $(call group,test) $(call group,bench)
	python -m pip uninstall --quiet --yes openvino-telemetry
	python benchmarks/all.py $(SECTIONS)

clean:
	rm -rf build xruntime/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(NEWEST)/bin/python:
	micromamba create --yes --quiet --prefix $(NEWEST) --channel conda-forge python=$(NEWEST_PYTHON) pip

$(NEWEST)/.xruntime: pyproject.toml | $(NEWEST)/bin/python
	$(NEWEST)/bin/python $(INSTALL) --upgrade --prefer-binary --group build --group quick-test
	touch $@

# One pip at a time, and first what the build waits for.
$(call group,test): | $(call group,build)
$(call group,lint) $(call group,bench): | $(call group,test)
ifneq ($(filter requirements,$(MAKECMDGOALS)),)
$(call group,docs): | $(call group,lint)
endif

$(call group,%): pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) 'pip>=25.1'
	$(BIN)/python $(INSTALL) --group $*
	touch $@
