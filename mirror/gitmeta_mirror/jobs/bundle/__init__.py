"""Bundles: a tag's snapshots and RPMs in one file, for a server that has no network."""
