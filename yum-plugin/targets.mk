# The client's RPMs, and their tests with real package managers. The Makefile includes this file.

RPM_SPEC = yum-plugin/gitmeta.spec
RPM_NAME = gitmeta-$(VERSION)
RPM_TOP = $(CURDIR)/build/rpm
DNF4_ROOTS ?= $(CURDIR)/build/debian
DNF5_ROOT ?= $(CURDIR)/build/dnf5-root
# git is for the released client, from which one test upgrades.
SID_PACKAGES = dnf5 dnf5-server dbus polkitd libdnf5-dev g++ \
	make pkgconf file zypper libzypp-config python3 git gpg gpg-agent ca-certificates
SID_TESTS = test-dnf5 test-lives-sid test-zypper test-sid-slices
IN_SID = GITMETA_DNF5_ROOT="$(DNF5_ROOT)" $(VENV)/bin

.PHONY: rpm test-rpm test-yum3 rpm-sid test-dnf5 test-zypper test-sid test-sid-slices test-lives test-containerfile \
	bench-dnf5-slices bench-dnf5-warm bench-dnf5-refresh bench-dnf5-real bench-dnf5-zchunk

# Writes dist/rpm/. The spec has build requirements on Fedora and EL only.
rpm:
	scripts/install-packages rpm file python3
	scripts/install-packages $$(rpmspec -q --buildrequires $(RPM_SPEC))
	rm -rf "$(RPM_TOP)" dist/rpm
	mkdir -p "$(RPM_TOP)/SOURCES" dist/rpm
	tar -czf "$(RPM_TOP)/SOURCES/$(RPM_NAME).tar.gz" --exclude=__pycache__ --owner=0 --group=0 \
		--transform='s,^,$(RPM_NAME)/,' format/gitmeta_format yum-plugin
	sed 's/^Version: .*/Version:        $(VERSION)/' $(RPM_SPEC) >"$(RPM_TOP)/gitmeta.spec"
	rpmbuild -ba --quiet --define '_topdir $(RPM_TOP)' "$(RPM_TOP)/gitmeta.spec"
	cp "$(RPM_TOP)"/RPMS/*/*.rpm "$(RPM_TOP)"/SRPMS/*.rpm dist/rpm/

test-rpm: setup rpm
	scripts/install-packages dnf createrepo-c man-db systemd
	$(PYTEST) tests/ship/test_rpm.py

# Only the plugin's own logic, under Python 2.7: no package registry has yum 3.
test-yum3: setup
	scripts/make-python27 $(CURDIR)/build/python27
	GITMETA_PYTHON27=$(CURDIR)/build/python27/bin/python $(VENV)/bin/pytest -q tests/ship/test_yum3.py
	@echo "This tested the yum 3 plugin's own logic, and not yum itself."

# The targets from here on need root, on Debian. This one writes build/sid-rpm/, with the dnf5 plugin.
rpm-sid: setup rpm $(DNF5_ROOT)/.complete
	$(IN_SID)/python -m tests.ship.packages

test-dnf5: rpm-sid
	scripts/install-packages createrepo-c strace
	$(IN_SID)/pytest -q --numprocesses=auto tests/ship/dnf5

test-zypper: setup rpm $(DNF5_ROOT)/.complete
	scripts/install-packages createrepo-c
	$(IN_SID)/pytest -q --numprocesses=auto tests/ship/test_zypper.py

test-sid-slices: setup $(DNF5_ROOT)/.complete
	scripts/install-packages createrepo-c rpm
	$(IN_SID)/pytest -q --numprocesses=auto tests/ship/test_slices.py

test-containerfile: setup $(DNF4_ROOTS)/bookworm/.complete
	scripts/install-packages buildah createrepo-c
	GITMETA_DNF4_ROOTS="$(DNF4_ROOTS)" $(VENV)/bin/pytest -q tests/ship/test_containerfile.py

# Two machines, with and without gitmeta, must answer alike. Each seed is a life of 100 commands.
# bullseye has dnf 4.5, bookworm 4.14, trixie 4.23, and sid dnf5.
LIFE_SEEDS ?= 0:2
test-lives:
	$(MAKE) LIFE_SEEDS=0:20 $(addprefix test-lives-,bullseye bookworm trixie sid)

LIVES = GITMETA_LIFE_SEEDS=$(LIFE_SEEDS) GITMETA_DNF4_ROOTS="$(DNF4_ROOTS)" \
	$(IN_SID)/pytest -q --numprocesses=auto --dist=worksteal tests/ship/lives
test-lives-sid: rpm-sid test-packages
	GITMETA_LIVES=sid $(LIVES)

test-lives-%: setup test-packages $(DNF4_ROOTS)/%/.complete
	GITMETA_LIVES=$* $(LIVES)

.PRECIOUS: $(DNF4_ROOTS)/%/.complete
$(DNF4_ROOTS)/%/.complete:
	scripts/make-chroot "$(@D)" $* dnf gpg rpm

# These time the packages that `make rpm-sid` built against plain dnf5.
bench-dnf5-zchunk: build/zchunk/.complete
bench-dnf5-warm bench-dnf5-refresh bench-dnf5-real bench-dnf5-slices bench-dnf5-zchunk: bench-dnf5-%: setup
	scripts/install-packages strace zchunk zstd
	$(IN_SID)/python -m tests.ship.dnf5.race $*

# What CI runs in the chroot. Sid changes daily, and on some days it cannot be installed.
test-sid:
	if $(MAKE) $(DNF5_ROOT)/.complete; then $(MAKE) $(SID_TESTS); \
	else echo "SKIPPED $(SID_TESTS): Debian sid cannot be installed."; fi

# Only sid has dnf5 and a recent zypper.
$(DNF5_ROOT)/.complete:
	scripts/make-chroot "$(@D)" sid $(SID_PACKAGES)

# Libraries that give the chroot's dnf5 real zchunk.
build/zchunk/.complete: $(DNF5_ROOT)/.complete scripts/build-zchunk
	$(IN_SID)/python -m tests.ship.dnf5.zchunk
	touch "$@"
