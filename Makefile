PYTHON ?= python3
VENV := .venv/bin

.PHONY: install demo test lint bench peers chaos load

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Trimtab needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(VENV)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: install
	$(VENV)/trimtab demo $(ARGS)

test: install
	$(VENV)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: install
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy
	$(VENV)/lint-imports

chaos: install
	$(VENV)/python -m tests.chaos $(ARGS)

load: install
	$(VENV)/python -m benchmarks.load $(ARGS)

bench: install
	$(VENV)/python benchmarks/speed.py
	$(VENV)/python benchmarks/learning.py
	$(VENV)/python benchmarks/calibration.py
	$(VENV)/python benchmarks/guards.py
	$(VENV)/python benchmarks/risk.py
	$(VENV)/python benchmarks/tracking.py
	$(VENV)/python -m benchmarks.audit
	$(VENV)/python -m benchmarks.preferences
	$(VENV)/python -m benchmarks.pages

peers: install
	$(VENV)/python -m pip install --constraint constraints.txt --editable '.[bench]'
	$(VENV)/python benchmarks/parity.py
	$(VENV)/python benchmarks/outside.py
