# The server's image, built and run without a container engine.

IMAGE_FOLDER ?= build/image

.PHONY: image test-image

image: setup
	scripts/install-packages buildah mmdebstrap
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" deploy/build-image "$(IMAGE_FOLDER)" $(VERSION)

test-image: image bytecode
	scripts/install-packages dnf rpm createrepo-c
	IMAGE_FOLDER="$(IMAGE_FOLDER)" $(VENV)/bin/pytest -q -p no:cacheprovider tests/ship/test_image.py
