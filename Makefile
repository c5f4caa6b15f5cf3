PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
READY := $(VENV)/.installed-$(EXTRAS)
WORKERS ?= 2
NOTEBOOKS ?= $(wildcard notebooks/*.ipynb)

.PHONY: demo test test-slow test-all lint docs notebooks benchmark device

demo: $(READY)
	$(BIN)/rjax demo

test: $(READY)
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup -m "not slow"

# The doctests, the notebooks, the manual's examples, and scikit-learn's checks on every estimator.
test-slow: $(READY)
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup -m slow

test-all: test test-slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The manual as a site: open build/site/index.html. Any warning fails the build.
docs: $(VENV)/.installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs \
		--doctree-dir build/doctrees . build/site

# Runs the notebooks and stores their outputs in them.
notebooks: $(READY)
	$(BIN)/python -m docs.store_notebooks $(NOTEBOOKS)

benchmark: $(READY)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m experiments.benchmark $(DATA)

# On an accelerator: make device EXTRAS=dev,cuda
device:
	$(MAKE) test WORKERS=0
	$(MAKE) benchmark

$(VENV)/.installed-%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
