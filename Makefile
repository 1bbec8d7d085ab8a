PYTHON ?= python3
BIN := .venv/bin

# A subset that meets every library that we depend on, for the other environments.
QUICK := tests/test_docs.py tests/storage tests/readers tests/experiments \
	tests/estimators/test_in_other_code.py tests/serving/test_inference.py

.PHONY: demo test test-bounds test-newest test-oldest docs lint wheel benchmark

demo: .venv/core
	$(BIN)/widemargin demo --report report.html

test: .venv/dev
	$(BIN)/pytest -q -n 2

# Compiled code checks no bounds, except in this run.
test-bounds: .venv/dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 tests/compute tests/kernels tests/solvers

# The newest Python on conda-forge, with the newest libraries. ONNX Runtime lags behind Python.
test-newest: .venv/dev
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-newest --channel conda-forge python
	$(BIN)/uv pip install --quiet --python .venv-newest --editable '.[dask,serve,test]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-newest/numba .venv-newest/bin/python -m pytest -q -n 2 \
		$(QUICK) --ignore tests/storage/export

# The lower bound of every library that pyproject.toml declares.
test-oldest: .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip compile --quiet --python .venv-oldest --resolution lowest-direct pyproject.toml \
		--extra dask --extra embed --extra onnx --extra serve --output-file .venv-oldest/bounds.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest --constraints .venv-oldest/bounds.txt \
		--editable '.[dask,embed,onnx,serve,test]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-oldest/numba .venv-oldest/bin/python -m pytest -q -n 2 $(QUICK)

docs: .venv/dev
	$(BIN)/mkdocs build --strict

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A wheel that carries compiled code for each of AVX-512 and AVX2 that this processor can run.
wheel: .venv/core
	rm -rf build && mkdir -p build/src && cp pyproject.toml README.md LICENSE build
	cp -R src/widemargin build/src && find build -name __pycache__ -prune -exec rm -r {} +
	for target in $$($(BIN)/python -c \
		'from widemargin.compute.target import portable_targets; print(*portable_targets())'); do \
		NUMBA_CACHE_LOCATOR_CLASSES=UserProvidedCacheLocator NUMBA_CACHE_DIR=$(CURDIR)/build/cache \
		NUMBA_CPU_NAME=$$target NUMBA_CPU_FEATURES= $(BIN)/widemargin warmup || exit 1; \
	done
	mkdir -p build/cache build/src/widemargin/machine_code
	find build/cache -name '*.nbc' -exec mv {} build/src/widemargin/machine_code \;
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist ./build

# make benchmark DATA=FOLDER rewrites the tables in docs/. The two variables slow BLAS down.
benchmark: .venv/dev
	$(BIN)/pip install --quiet --editable '.[bench]'
	for script in speed sweep interfaces choosing streams files service scale exactness \
			accuracy tasks splits updating preprocessing exports explaining; do \
		env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
			$(BIN)/python -m benchmarks.$$script --data $(DATA) --write docs || exit 1; \
	done
	$(BIN)/python -m benchmarks.audit
	$(BIN)/python docs/pictures/draw.py

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
