# `sam build` runs this, and sets ARTIFACTS_DIR. The layer is built from the installed sursa-inbox.
.PHONY: build-InboxLayer

build-InboxLayer:
	@command -v sursa-inbox-build-layer >/dev/null || { \
		echo "This project needs sursa-inbox $$(cat version.txt), which is not on the PATH." \
			"Activate the environment that holds it, or install it from its clone or wheel: it is on no" \
			"package index. A container cannot see it, so build without --use-container." >&2; \
		exit 1; }
	@sursa-inbox-build-layer
