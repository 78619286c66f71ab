# Every target installs what it needs: system packages (with sudo, if any is missing) and .venv.

PYTHON ?= python3
VENV = .venv
VENV36 = .venv36

# dnf installs only as root, even into a scratch root. A user namespace serves for that, but a
# chroot and some containers allow none. sudo is the last resort, and writes nothing here.
SUDO = sudo --preserve-env=GITMETA_CORPUS PYTHONDONTWRITEBYTECODE=1
FOR_DNF = $(if $(shell [ $$(id -u) = 0 ] || unshare -r true 2>/dev/null || echo no),$(SUDO))
PYTEST = $(FOR_DNF) $(VENV)/bin/pytest -q -p no:cacheprovider --numprocesses=auto --dist=worksteal

RUN_PACKAGES = git gnupg python3-venv ca-certificates libglib2.0-0 rpm-common
DEMO_PACKAGES = $(RUN_PACKAGES) dnf rpm createrepo-c
TEST_PACKAGES = $(DEMO_PACKAGES) openssl zstd xz-utils zchunk deltarpm nginx-light zypper \
	chromium libatomic1 rsync

.PHONY: demo test test-slow test-packages lint test-python36 soak setup clean

demo: setup
	scripts/install-packages $(DEMO_PACKAGES)
	$(FOR_DNF) env PYTHONPATH=. $(VENV)/bin/python scripts/demo.py

test: lint test-packages
	$(PYTEST) -m "not slow"
	$(MAKE) test-python36

test-slow: test-packages
	$(PYTEST) -m slow

# After `setup`, since two package managers cannot run at once; with -j, beside `lint`.
test-packages: setup
	scripts/install-packages $(TEST_PACKAGES)

lint: setup
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# Without a Python 3.6 this is skipped, except in CI.
test-python36: setup
	scripts/make-python36 $(CURDIR)/$(VENV36) || { [ $$? = 3 ] && [ -z "$$CI" ] && exit 0; exit 1; }; \
	PYTHONPATH=format:yum-plugin GITMETA_COMMAND=$(CURDIR)/$(VENV)/bin/gitmeta \
		$(VENV36)/bin/python -m pytest -q -p no:cacheprovider -m "not corpus" tests/format tests/client

soak: setup
	$(VENV)/bin/pytest -q -s tests/ship/test_soak.py

setup: $(VENV)/installed

$(VENV)/installed: setup.cfg
	scripts/install-packages $(RUN_PACKAGES)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q --disable-pip-version-check -e '.[test]'
	touch $@

clean:
	rm -rf $(VENV) $(VENV36) build dist *.egg-info

include yum-plugin/targets.mk deploy/targets.mk
