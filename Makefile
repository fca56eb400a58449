# Each target sets up all that it needs in .venv, from Python 3.11 or later.
PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
LOWEST ?= .venv/lowest
TABLES ?= $(wildcard ../shared/tables)

.PHONY: demo test test-lowest lint bench

demo: .venv/has-core
	$(BIN)/downslope fit examples/penguins.csv --target species

test: .venv/has-test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

# With each dependency at the lowest version that pyproject.toml allows, in an environment of its own.
test-lowest: $(LOWEST)/has-test
	$(LOWEST)/$(SCRIPTS)/python -m pytest -q -n auto --dist worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make bench PARTS="workloads rules" TABLES=folder
bench: .venv/has-bench
	$(BIN)/python -m bench $(PARTS) $(if $(TABLES),--tables "$(TABLES)")

.venv/pyvenv.cfg:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Python 3.11 or later is needed. Try: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

$(LOWEST)/has-test: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/$(SCRIPTS)/python -m pip install --quiet uv
	$(LOWEST)/$(SCRIPTS)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --no-deps \
		--extra cluster --extra onnx --extra sweep --extra tensorboard --output-file $(LOWEST)/pins.txt pyproject.toml
	$(LOWEST)/$(SCRIPTS)/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/pins.txt --editable ".[test]"
	@echo test > $@

.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	@echo $* > $@
