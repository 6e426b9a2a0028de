# `sam build` runs this, and sets ARTIFACTS_DIR.
PYTHON313 ?= python3.13

.PHONY: build-InboxLayer

build-InboxLayer:
	@"$(PYTHON313)" -c "" 2>/dev/null || { \
		echo "The layer is built with Python 3.13, and no working $(PYTHON313) is on the PATH." \
			'Run `make tools`, then `export PATH="$$PWD/.tools/bin:$$PATH"`, or install Python 3.13.' >&2; \
		exit 1; }
	"$(PYTHON313)" build.py "$(ARTIFACTS_DIR)"
