# The solv patcher's tests against an older and a newer libsolv than the host's. They need root, on
# Debian. Each runs in a small chroot, since conda-forge's libsolv is built without rpm-md.

LIBSOLV_SUITES = bullseye sid
LIBSOLV_ROOTS ?= $(CURDIR)/build/libsolv

.PHONY: test-libsolv
.PRECIOUS: $(LIBSOLV_ROOTS)/%/.complete

test-libsolv: $(LIBSOLV_SUITES:%=test-libsolv-%)

test-libsolv-%: $(LIBSOLV_ROOTS)/%/.complete
	rm -rf "$(<D)/src"
	mkdir "$(<D)/src"
	cp -r setup.cfg format yum-plugin tests "$(<D)/src"
	unshare --root="$(<D)" --wd=/src env -i PATH=/usr/bin:/bin PYTHONPATH=format:yum-plugin \
		python3 -m pytest -q -m "not slow" tests/client/solv tests/format/test_repodata.py

$(LIBSOLV_ROOTS)/%/.complete:
	scripts/make-chroot "$(@D)" $* python3-pytest libsolv-tools zstd
