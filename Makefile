PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin

# These pin botocore, each to its own version, so each gets an environment under .tools.
PACKAGES_sam := aws-sam-cli==1.170.0
PACKAGES_ministack := ministack==1.5.33 aws-sam-translator==1.115.0 boto3==1.43.106
PACKAGES_runtime := awslambdaric==4.2.3
# The emulators run the built layer, whose native modules are for Linux.
EMULATORS := $(if $(filter Linux,$(shell uname -s)),.tools/ministack/.ready .tools/runtime/.ready)

.PHONY: setup tools acceptance browser demo test quick soak bench lint lock

setup: .venv/.ready

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet "uv==0.14.0"

.venv/.ready: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --compile-bytecode --python .tools/uv/bin/python
	touch $@

demo: setup
	$(BIN)/sursa-inbox demo

test: quick browser acceptance

# Everything but the tests that open a browser, or build and deploy.
quick: setup
	$(BIN)/pytest -n auto --ignore tests/acceptance --ignore tests/console

# Without chromium on the PATH these tests skip, or fail if CI=true.
browser: setup
	$(BIN)/pytest -ra tests/console

# Without Python 3.13 these tests skip, or fail if CI=true.
acceptance: setup
	@if $(MAKE) --silent .tools/bin/python3.13; then $(MAKE) --silent tools; fi
	$(BIN)/pytest -ra tests/acceptance

# 200,000 events under faults. SEED=N plays one schedule, PART=2/4 the second quarter, and EVENTS=N that many events.
soak: setup
	$(BIN)/python -m tests.simulation.soak $(if $(SEED),--first $(SEED) --events 1) \
		$(if $(PART),--part $(PART)) $(if $(EVENTS),--events $(EVENTS))

bench: setup tools
	$(BIN)/python -m benchmarks

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: | $(UV)
	$(UV) lock
	$(UV) export --quiet --frozen --only-group layer --no-hashes --no-header --no-annotate \
		--output-file layers/inbox/requirements.txt
	$(UV) export --quiet --frozen --only-group receiver --no-hashes --no-header --no-annotate \
		--output-file layers/inbox/receiver.txt

# Puts python3.13 and sam in .tools/bin, and installs the emulators.
tools: .tools/bin/python3.13 .tools/bin/sam $(EMULATORS)

# Each candidate is run, since pyenv leaves a python3.13 on the PATH that fails unless selected.
# The result is wrapped in an environment because `sam build` needs pip, which a system's Python may lack.
.tools/bin/python3.13: | $(UV)
	@first_working() { \
		for python in python3.13 "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.13*/bin/python3.13 \
				.tools/downloads/cpython-3.13*/bin/python3.13; do \
			"$$python" -c 'import sys; assert "t" not in sys.abiflags; print(sys.executable)' 2>/dev/null && return; \
		done; \
	}; \
	first_working >/dev/null || $(UV) python install --no-bin --install-dir .tools/downloads 3.13; \
	python=$$(first_working) || { \
		echo "Python 3.13 was not found, and could not be downloaded. Install it and put it on the PATH." >&2; \
		exit 1; }; \
	$(UV) venv --quiet --clear --seed --python "$$python" .tools/python
	@mkdir -p .tools/bin
	@printf '#!/bin/sh\nexec "%s" "$$@"\n' "$(CURDIR)/.tools/python/bin/python3.13" >$@
	@chmod +x $@

.tools/bin/sam: | .tools/sam/.ready
	ln -sf ../sam/bin/sam $@

.tools/%/.ready: Makefile .tools/bin/python3.13
	@echo "Installing $(PACKAGES_$*)"
	@$(UV) venv --quiet --allow-existing --python .tools/python/bin/python3.13 $(@D)
	@$(UV) pip install --quiet --compile-bytecode --python $(@D) $(PACKAGES_$*)
	@touch $@
