# SAM tells a Makefile no architecture, so template.yaml chooses one of two.
build-Processor:
	python3.13 -P sam-build/build_processor.py x86_64 "$(ARTIFACTS_DIR)" "$(strip $(MAKEFILE_LIST))"
