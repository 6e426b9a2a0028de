# `sam build` runs this, and sets ARTIFACTS_DIR.
PYTHON313 ?= python3.13
# A clone has the package's folder, and a project that `init` wrote has an archive of it.
PACKAGE = $(firstword $(wildcard sursa_inbox.zip) sursa_inbox)

.PHONY: build-InboxLayer build-ReceiverLayer python

build-InboxLayer: python
	"$(PYTHON313)" build.py "$(ARTIFACTS_DIR)" requirements.txt $(PACKAGE)

build-ReceiverLayer: python
	"$(PYTHON313)" build.py "$(ARTIFACTS_DIR)" receiver.txt

python:
	@"$(PYTHON313)" -c "" 2>/dev/null || { \
		echo "The layer is built with Python 3.13, and no working $(PYTHON313) is on the PATH." \
			'Install Python 3.13 and put it there. In a clone of sursa-inbox itself, you can instead run' \
			'`make tools`, then `export PATH="$$PWD/.tools/bin:$$PATH"`.' >&2; \
		exit 1; }
