PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin

.PHONY: setup demo test quick lint lock

setup: .venv/.ready

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet "uv==0.14.0"

.venv/.ready: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --compile-bytecode --python .tools/uv/bin/python
	touch $@

demo: setup
	$(BIN)/sursa-inbox demo

test: setup
	$(BIN)/pytest

# Everything but the tests that build and deploy.
quick: setup
	$(BIN)/pytest -n auto --ignore tests/acceptance

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: | $(UV)
	$(UV) lock
	$(UV) export --quiet --frozen --only-group layer --no-hashes --no-header --no-annotate \
		--output-file layers/inbox/requirements.txt
