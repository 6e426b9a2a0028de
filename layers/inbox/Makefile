# `sam build` runs this, and sets ARTIFACTS_DIR.
PYTHON313 ?= python3.13
# A project that `init` wrote names the installed package here.
PACKAGE = sursa_inbox

.PHONY: build-InboxLayer

build-InboxLayer:
	@"$(PYTHON313)" -c "" 2>/dev/null || { \
		echo "The layer is built with Python 3.13, and no working $(PYTHON313) is on the PATH." \
			'Install Python 3.13 and put it there. In a clone of sursa-inbox itself, you can instead run' \
			'`make tools`, then `export PATH="$$PWD/.tools/bin:$$PATH"`.' >&2; \
		exit 1; }
	"$(PYTHON313)" build.py "$(PACKAGE)" "$(ARTIFACTS_DIR)"
