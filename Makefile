# Each target makes the environment that it needs. `.venv` is the base install.
PYTHON ?= python$(shell cat .python-version)

.PHONY: demo test lint

demo: .venv/ready
	.venv/bin/viewfill demo --overwrite

# Each worker has one core, so further OpenMP threads would only spin.
test: .venv-dev/ready
	OMP_NUM_THREADS=1 .venv-dev/bin/pytest -q -n auto

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

.venv/ready: pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	.venv/bin/pip install --quiet --editable .
	touch $@

.venv-dev/ready: pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv-dev
	.venv-dev/bin/pip install --quiet --editable '.[dev]'
	touch $@
