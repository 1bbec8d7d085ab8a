PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/core
	$(BIN)/widemargin demo --report report.html

test: .venv/dev
	$(BIN)/pytest -q -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark DATA=FOLDER rewrites the tables in docs/. The two variables slow BLAS down.
benchmark: .venv/dev
	$(BIN)/pip install --quiet --editable '.[bench]'
	for script in speed sweep interfaces choosing streams files service scale exactness; do \
		env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
			$(BIN)/python -m benchmarks.$$script --data $(DATA) --write docs || exit 1; \
	done
	$(BIN)/python docs/pictures/draw.py

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
