"""Patching libsolv's caches, so that dnf need not parse all the XML again. See docs/solv.md."""
