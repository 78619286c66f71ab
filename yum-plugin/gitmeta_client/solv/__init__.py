"""Patching libsolv's caches, so that dnf need not parse all the XML. See docs/plugins.md."""
