# The client's RPMs, and their tests with real dnf 4 and dnf5. The Makefile includes this file.

RPM_SPEC = yum-plugin/gitmeta.spec
RPM_NAME = gitmeta-$(shell sed -n 's/^Version: *//p' $(RPM_SPEC))
RPM_TOP = $(CURDIR)/build/rpm
DNF5_ROOT ?= $(CURDIR)/build/dnf5-root

.PHONY: rpm test-rpm test-dnf5

# Writes dist/rpm/. The spec has build requirements on Fedora and EL only.
rpm:
	scripts/install-packages rpm file python3
	scripts/install-packages $$(rpmspec -q --buildrequires $(RPM_SPEC))
	rm -rf "$(RPM_TOP)" dist/rpm
	mkdir -p "$(RPM_TOP)/SOURCES" dist/rpm
	tar -czf "$(RPM_TOP)/SOURCES/$(RPM_NAME).tar.gz" --exclude=__pycache__ --owner=0 --group=0 \
		--transform='s,^,$(RPM_NAME)/,' format/gitmeta_format yum-plugin
	rpmbuild -ba --quiet --define '_topdir $(RPM_TOP)' $(RPM_SPEC)
	cp "$(RPM_TOP)"/RPMS/noarch/*.rpm "$(RPM_TOP)"/SRPMS/*.rpm dist/rpm/

test-rpm: setup rpm
	scripts/install-packages dnf createrepo-c man-db systemd
	$(PYTEST) tests/ship/test_rpm.py

# Needs root, on Debian.
test-dnf5: setup rpm $(DNF5_ROOT)/.complete
	scripts/install-packages createrepo-c
	GITMETA_DNF5_ROOT="$(DNF5_ROOT)" $(VENV)/bin/pytest -q tests/ship/test_dnf5.py

# Only sid has dnf5; its libdnf5-2 holds the actions plugin. The mirror, proxy and date checks are
# the host's.
$(DNF5_ROOT)/.complete:
	scripts/install-packages mmdebstrap
	mkdir -p build
	apt-config dump Acquire | grep -E '^Acquire::(https?::|Check-)' >build/dnf5-apt.conf || [ $$? = 1 ]
	mmdebstrap --variant=apt --include=dnf5,python3,git,gpg,gpg-agent,hyperfine \
		--aptopt=build/dnf5-apt.conf sid "$(DNF5_ROOT)" \
		$$(apt-get indextargets --format '$$(REPO_URI)' 'Label: Debian' | head -n 1)
	touch "$@"
