PYTHON ?= python3
# The ONNX Runtime build: cpu or gpu. Remove .venv before changing it.
RUNTIME ?= cpu
# Real tiles for the tests, which skip without them.
export TILELABEL_TEST_DATA ?= $(abspath ../shared/data)
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run install test test-quick lint bench

run: install
	$(BIN)/tilelabel serve

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# One thread for each of the two workers, so that they do not compete for two cores.
test-quick: .venv/installed-dev
	TILELABEL_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile \
		-m 'not (server or browser or training or slow)'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.beside_smrf $(TILES)
	$(BIN)/python -m benchmarks.products $(TILES)

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tilelabel needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP_INSTALL) '.[$(RUNTIME),products]'
	$(BIN)/python -m tilelabel.warm_up
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP_INSTALL) '.[$(RUNTIME),production,products,train,dev]'
	touch $@
