"""Snapshots as ordinary RPM repositories: baseurls, exports and kept packages."""
