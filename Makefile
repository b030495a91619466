# Needs Python 3.11 to 3.14. uv is used if it is there.
PYTHON ?= python3
VENV ?= .venv
PORT ?= 3000
DAGSTER_HOME ?= $(CURDIR)/.dagster
BIN := $(VENV)/bin
PYTHONS := >=3.11,<3.15
UV := $(shell uv --version >/dev/null 2>&1 && echo uv)
INSTALL := $(if $(UV),uv pip install --quiet --compile-bytecode --python $(BIN)/python,$(BIN)/python -m pip install --quiet)

.PHONY: demo test lint docs ui install constraints

demo: install
	$(BIN)/graphrag-assets index examples/antarctica
	$(BIN)/graphrag-assets query "Who reached the South Pole first?"

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder --durations 15 $(TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	rm -rf build/manual
	mkdir -p build/manual/docs
	cp README.md CHANGELOG.md CONTRIBUTING.md build/manual
	cp -R docs/*.md docs/images build/manual/docs
	$(BIN)/zensical build --clean

ui: export DAGSTER_HOME := $(DAGSTER_HOME)
ui: install
	@mkdir -p "$$DAGSTER_HOME"
	@test -e "$$DAGSTER_HOME/dagster.yaml" || ln -sf "$(CURDIR)/dagster.yaml" "$$DAGSTER_HOME/dagster.yaml"
	$(BIN)/dagster dev --workspace workspace.yaml --port $(PORT)

install: $(VENV)/.installed

# One list for every supported Python and every system. Needs uv. UPGRADE=--upgrade moves the pins.
constraints:
	uv pip compile --quiet pyproject.toml --extra dev --extra deploy --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make constraints" $(UPGRADE) --output-file constraints.txt

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable ".[serve]"
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(VENV)/.installed

$(BIN)/python:
ifeq ($(shell uname -sm),Darwin x86_64)
	$(error Ray and onnxruntime have no build for an Intel Mac. Use a Linux container)
endif
ifdef UV
	uv venv --quiet --python "$(if $(filter python3,$(PYTHON)),$(PYTHONS),$(PYTHON))" $(VENV)
else
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "Python 3.11 to 3.14 is needed. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }
endif
