# The solv patcher's tests against an older and a newer libsolv than the host's. They need root, on
# Debian. Each runs in a small chroot, since conda-forge's libsolv is built without rpm-md.

LIBSOLV_SUITES = bullseye sid
LIBSOLV_ROOTS ?= $(CURDIR)/build/libsolv

.PHONY: test-libsolv ci-libsolv
.PRECIOUS: $(LIBSOLV_ROOTS)/%/.complete

test-libsolv: $(LIBSOLV_SUITES:%=test-libsolv-%)

# The old suite may leave the mirrors, and on some days sid cannot be installed.
ci-libsolv:
	set -e; for suite in $(LIBSOLV_SUITES); do \
		if $(MAKE) $(LIBSOLV_ROOTS)/$$suite/.complete; then $(MAKE) test-libsolv-$$suite; \
		else echo "SKIPPED test-libsolv-$$suite: that Debian cannot be installed."; fi; done

test-libsolv-%: $(LIBSOLV_ROOTS)/%/.complete
	rm -rf "$(<D)/src"
	mkdir "$(<D)/src"
	cp -r setup.cfg format yum-plugin tests "$(<D)/src"
	unshare --root="$(<D)" --wd=/src env -i PATH=/usr/bin:/bin PYTHONPATH=format:yum-plugin \
		python3 -m pytest -q -m "not slow" tests/client/solv tests/format/test_repodata.py

$(LIBSOLV_ROOTS)/%/.complete:
	scripts/make-chroot "$(@D)" $* python3-pytest libsolv-tools zstd
