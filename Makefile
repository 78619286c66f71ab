# Every target installs what it needs: system packages (with sudo, if any is missing) and .venv.

PYTHON ?= python3
VERSION := $(shell sed -n 's/^__version__ = "\([^"]*\)".*/\1/p' format/gitmeta_format/__init__.py)
VENV = .venv
VENV36 = .venv36
VENV_LOWEST = .venv-lowest
SOURCES = format mirror service yum-plugin/gitmeta_client bench cli tests/support
# schemathesis needs newer libraries than gitmeta does.
MORE_TESTS = tests/promises tests/bench tests/service/test_pages.py tests/picks tests/slices \
	tests/audit/test_against_dnf.py tests/dnf/test_upload.py tests/manual/test_recipes.py
LOWEST_TESTS = tests/mirror tests/service tests/cli tests/bench/test_command.py -k "not schemathesis"

# dnf installs only as root, even into a scratch root. A user namespace serves for that, but a
# chroot and some containers allow none. sudo is the last resort, and writes nothing here.
SUDO = sudo --preserve-env=GITMETA_CORPUS,GITMETA_ALL_PINS,GITMETA_ALL_PICKS,GITMETA_AUDIT_SEEDS \
	PYTHONDONTWRITEBYTECODE=1
FOR_DNF = $(if $(shell [ $$(id -u) = 0 ] || unshare -r true 2>/dev/null || echo no),$(SUDO))
PYTEST = $(FOR_DNF) $(VENV)/bin/pytest -q -p no:cacheprovider --numprocesses=auto --dist=worksteal

RUN_PACKAGES = git gnupg python3-venv ca-certificates libglib2.0-0 rpm
DEMO_PACKAGES = $(RUN_PACKAGES) dnf createrepo-c
TEST_PACKAGES = $(DEMO_PACKAGES) openssl zstd xz-utils zchunk deltarpm nginx-light zypper \
	chromium curl libatomic1 rsync libsolv-tools

.PHONY: demo test test-more ci-tests test-python311 test-python36 test-slow test-model test-picks test-slices test-audits test-pins test-lowest test-packages bytecode lint \
	ci ci-builds ci-clients ci-server test-tutorial test-clean test-budgets fuzz soak setup clean

demo: setup
	scripts/install-packages $(DEMO_PACKAGES)
	$(FOR_DNF) env PYTHONPATH=. $(VENV)/bin/python scripts/demo.py

# Side by side, so that neither an install nor a test that waits leaves a core idle.
test:
	scripts/install-packages $(RUN_PACKAGES)
	$(MAKE) -j4 lint test-python311

# All that CI runs. The image and the chroot are built meanwhile, on what the tests leave idle.
ci:
	scripts/install-packages $(RUN_PACKAGES)
	$(MAKE) -j2 setup test-packages
	$(MAKE) -j2 ci-tests ci-builds
	$(MAKE) -j2 --keep-going --assume-old=image ci-clients ci-server

ci-tests:
	$(MAKE) test
	$(MAKE) -j2 test-more test-python36
	$(MAKE) test-slow

ci-builds:
	nice -n 19 $(MAKE) image
	nice -n 19 $(MAKE) $(DNF4_ROOTS)/bookworm/.complete
	nice -n 19 $(MAKE) $(CLEAN_ROOT)/.complete
	-nice -n 19 $(MAKE) $(DNF5_ROOT)/.complete

# One after another, since they build the same RPMs.
ci-clients:
	$(MAKE) test-rpm
	$(MAKE) test-lives-bookworm
	$(MAKE) test-sid

ci-server: test-image test-budgets test-yum3 test-tutorial test-containerfile ci-libsolv

# A seeded series against budgets of bytes, never of time.
test-budgets: test-packages bytecode
	rm -rf build/budgets
	$(VENV)/bin/gitmeta bench --generate small --snapshots 8 --methods full,zchunk,gitmeta \
		--max-update-bytes 8500 --out build/budgets
	$(FOR_DNF) $(VENV)/bin/gitmeta bench-week --generate small --days 3 \
		--max-bytes 72000 --out build/budgets

test-python311: test-packages bytecode
	$(PYTEST) -m "not slow and not corpus" $(addprefix --ignore=,$(MORE_TESTS))

# These would take `make test` past ten minutes on a new machine with two cores.
test-more: test-packages bytecode
	$(PYTEST) -m "not slow and not corpus" $(MORE_TESTS)

# Without a Python 3.6 this is skipped, except in CI.
test-python36: test-packages bytecode
	scripts/make-python36 $(CURDIR)/$(VENV36) || { [ $$? = 3 ] && [ -z "$$CI" ] && exit 0; exit 1; }; \
	$(VENV36)/bin/python -m compileall -q format yum-plugin/gitmeta_client && \
	PYTHONPATH=format:yum-plugin GITMETA_COMMAND=$(CURDIR)/$(VENV)/bin/gitmeta \
		$(VENV36)/bin/python -m pytest -q -p no:cacheprovider -m "not corpus and not slow" \
		tests/format tests/client

test-slow: test-packages bytecode
	$(PYTEST) -m "slow or corpus"

# These need root, on Debian. Each test starts from a Debian 12 that has nothing but apt.
CLEAN_ROOT ?= $(CURDIR)/build/clean-root
IN_CLEAN_ROOT = GITMETA_CLEAN_ROOT="$(CLEAN_ROOT)" $(VENV)/bin/pytest -q tests/ship/test_tutorial.py
test-tutorial: setup $(CLEAN_ROOT)/.complete
	$(IN_CLEAN_ROOT) -k "the_tutorial or demo"

test-clean: setup $(CLEAN_ROOT)/.complete
	$(IN_CLEAN_ROOT) -k "passed"

$(CLEAN_ROOT)/.complete:
	scripts/make-chroot "$(@D)" bookworm

# 200 runs of 100 operations, and runs with a fault put back, which must fail.
test-model: test-packages bytecode
	GITMETA_MODEL_SEEDS=0:200 $(PYTEST) tests/model

# Generated releases, whose picks libsolv and real dnf judge, and every advisory of RHEL 6.
PICK_SEEDS ?= 0:5000
test-picks: test-packages bytecode
	$(FOR_DNF) $(VENV)/bin/python -m tests.picks $(PICK_SEEDS)
	GITMETA_ALL_PICKS=1 $(filter-out --numprocesses=% --dist=%,$(PYTEST)) -s tests/picks/test_rhel6.py

# Real dnf resolves the same commands from slices and from the whole. It needs the corpus.
SLICE_COMMANDS ?= 1000
test-slices: test-packages bytecode
	$(FOR_DNF) $(VENV)/bin/python -m tests.slices "$${GITMETA_CORPUS:-../shared/corpus}" $(SLICE_COMMANDS)

# Real dnf and the audit list the security fixes that generated machines lack.
test-audits: test-packages bytecode
	GITMETA_AUDIT_SEEDS=0:100 $(PYTEST) tests/audit/test_against_dnf.py

# Every cell of the table of pins. For dnf5, give test-dnf5 the same variable.
test-pins: test-packages bytecode
	GITMETA_ALL_PINS=1 $(PYTEST) tests/dnf/test_pin_table.py

# The server's tests, with every library at the lowest version that setup.cfg allows.
test-lowest: test-packages $(VENV_LOWEST)/installed
	$(subst $(VENV)/,$(VENV_LOWEST)/,$(PYTEST)) -m "not slow and not corpus" $(LOWEST_TESTS)

$(VENV_LOWEST)/installed: setup.cfg
	scripts/install-packages $(RUN_PACKAGES)
	$(PYTHON) -m venv --clear $(VENV_LOWEST)
	sed -nE 's/^    ([A-Za-z0-9_-]+)>=/\1==/p' setup.cfg >$(VENV_LOWEST)/lowest.txt
	$(VENV_LOWEST)/bin/pip install -q --disable-pip-version-check -c $(VENV_LOWEST)/lowest.txt \
		-e . playwright pytest pytest-xdist "setuptools>=70.1"
	touch $@

test-packages:
	scripts/install-packages $(TEST_PACKAGES)
	scripts/unpack-reposync build/reposync

# The tests start hundreds of processes. Where Python may write no bytecode, each would compile.
bytecode: setup
	$(VENV)/bin/python -m compileall -q $(SOURCES)

lint: setup
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# Each reader for FUZZ_SECONDS. A finding ends the run, and belongs in tests/fuzz/test_readers.py.
FUZZ_SECONDS ?= 60
fuzz: test-packages bytecode
	$(VENV)/bin/pip install -q --disable-pip-version-check atheris
	set -e; for reader in pack delta pointer solv records; do \
		$(VENV)/bin/python -m tests.fuzz $$reader build/fuzz $(FUZZ_SECONDS); done

# It fills a small file system, which it mounts in a namespace of its own.
soak: bytecode
	scripts/install-packages nginx-light
	unshare --mount --map-root-user $(VENV)/bin/pytest -q -s tests/ship/test_soak.py

setup: $(VENV)/installed

$(VENV)/installed: setup.cfg
	scripts/install-packages $(RUN_PACKAGES)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q --disable-pip-version-check -e '.[test]'
	touch $@

clean:
	rm -rf .venv* build dist *.egg-info

include yum-plugin/targets.mk deploy/targets.mk tests/client/solv/targets.mk
