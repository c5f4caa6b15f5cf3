PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
READY := $(VENV)/.installed-$(EXTRAS)
WORKERS ?= 2

.PHONY: demo test test-all lint benchmark device

demo: $(READY)
	$(BIN)/rjax demo

test: $(READY)
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup -m "not slow"

# Adds the notebooks, the manual's examples, and scikit-learn's checks on every estimator.
test-all: $(READY)
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(READY)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m experiments.benchmark $(DATA)

# On an accelerator: make device EXTRAS=dev,cuda
device:
	$(MAKE) test WORKERS=0
	$(MAKE) benchmark

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@
