PYTHON ?= python3
BIN := .venv/bin
# The extra that suits the NVIDIA driver, if there is one.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p' | head -n 1)
CUDA := $(if $(DRIVER),$(if $(filter 12,$(DRIVER)),cuda12,cuda13))
INSTALL = $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --constraint constraints.txt --editable
# The demo and the tests start many processes, each of which would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv/demo-installed
	$(BIN)/keepgate demo

test: .venv/dev-installed
	$(BIN)/pytest -q -n 3 --dist loadgroup --no-loadscope-reorder -m "not index"

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiling every module would take a fifth of a first demo, which imports few of them.
.venv/demo-installed: pyproject.toml constraints.txt
	$(INSTALL) '.[service$(CUDA:%=,%)]' --no-compile
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt
	$(INSTALL) '.[dev,$(or $(CUDA),audit)]'
	touch $@
