VENV = .venvs/dev
BIN = $(VENV)/bin
UV = .venvs/uv/bin/uv
INSTALLED = $(VENV)/installed

.PHONY: demo demo-ui test fuzz bench lint clean

demo: $(INSTALLED)
	@$(BIN)/python -m examples.demo

demo-ui: $(INSTALLED)
	@$(BIN)/python -m examples.demo_ui

# ARGS goes to pytest; ARGS=-n0 uses one process. A test whose program is missing is skipped, or fails if CI is set.
test: $(INSTALLED)
	SKIPGUARD_TEST_TUNES_GC=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -rsfE --numprocesses=2 --dist=loadgroup $(ARGS)

# Checks COUNT generated histories from seed FIRST_SEED, on every core. ARGS="--jobs 1" uses one.
FIRST_SEED ?= 0
COUNT ?= 20000
fuzz: $(INSTALLED)
	$(BIN)/python -m tests.generated --first-seed $(FIRST_SEED) --count $(COUNT) $(ARGS)

# BENCHMARKS selects some. DAGS=directory makes `processor`, `parse` and `commands` measure real DAG files.
BENCHMARKS ?= scheduler catchup processor parse overrides commands sensors history
parse_arguments = $(if $(DAGS),--dags $(DAGS))
processor_arguments = $(parse_arguments)
commands_arguments = $(DAGS)
bench: $(BENCHMARKS:%=bench-%)

bench-%: $(INSTALLED)
	$(BIN)/python -m benchmarks.$* $($*_arguments)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf .venvs build dist *.egg-info

# Any python3 can run uv. Start it outside the checkout, where a pyenv shim does not read .python-version.
$(UV):
	cd / && python3 -m venv "$(CURDIR)/.venvs/uv"
	.venvs/uv/bin/python -m pip install --quiet uv

# uv finds the version in .python-version, or downloads it.
$(VENV)/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet $(VENV)

# Only the dependencies are installed, so that the same virtualenv can run stock Airflow.
$(INSTALLED): setup.cfg tests/support/sitecustomize.py | $(VENV)/pyvenv.cfg $(UV)
	$(UV) pip install --quiet --upgrade --compile-bytecode --python $(VENV) -r setup.cfg --all-extras
	rm -rf airflow_skipguard.egg-info
	cp tests/support/sitecustomize.py $(VENV)/lib/python*/site-packages
	touch $@
