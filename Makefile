PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# The CUDA extra that fits this machine's NVIDIA driver; empty if it has none. `make run EXTRA=cu12` overrides it.
EXTRA ?= $(shell $(PYTHON) -c 'import sys; sys.path[0] = "explorer/gpu"; from driver import *; print(fitting_extra() if has_driver() else "")')
EXTRA := $(EXTRA)

# A stamp is written only when its step has succeeded, so an interrupted set-up is done again.
BASE := $(VENV)/.ready-$(or $(EXTRA),base)

# VENV_READY=yes takes .venv as it is.
with = $(if $(VENV_READY),,$(VENV)/.with-$(1))

CPP = $(shell find explorer tests analysis -name '*.cpp' -o -name '*.hpp')

.PHONY: run test test-gpu lint

run: $(BASE)
	$(BIN)/python -m explorer sweep batched --dim 5,10,20

test: $(call with,test)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# To use a Python that has PyTorch and the test packages already: make test-gpu GPU_PYTHON=python3
GPU_PYTHON ?= $(BIN)/python
test-gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),$(VENV)/.with-test $(VENV)/.with-models)
	@test -n "$(EXTRA)" || { echo "make test-gpu needs an NVIDIA driver" >&2; exit 2; }
	$(GPU_PYTHON) -m pytest tests/gpu -m "gpu and not exclusive" --numprocesses auto --maxprocesses 8 --dist worksteal; shared=$$?; \
	$(GPU_PYTHON) -m pytest tests/gpu -m "gpu and exclusive" && exit $$shared

lint: $(call with,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	@# As one file, since most of the time goes to the standard headers that each source includes.
	mkdir -p build && printf '#include "../%s"  // NOLINT\n' $(sort $(filter explorer/%.cpp,$(CPP))) > build/runtime.cpp
	$(BIN)/clang-tidy --quiet build/runtime.cpp -- -std=c++17

$(VENV)/.with-%: $(BASE)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

# Emptied only if it was set up for another CUDA, since CuPy's builds for 12 and 13 overwrite each other's files.
$(BASE): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("explorer needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(if $(filter-out $@,$(wildcard $(VENV)/.ready-cu*)),--clear) $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(EXTRA),[$(EXTRA)])'
	touch $@
