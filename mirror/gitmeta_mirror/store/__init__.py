"""The record: git repositories, their snapshots, views and tags."""

from gitmeta_mirror.store.release import Channel, Release, Snapshot

__all__ = ["Channel", "Release", "Snapshot"]
