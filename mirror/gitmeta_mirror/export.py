"""The public address of `repos/export.py`, for other programs."""

from gitmeta_mirror.repos.export import export

__all__ = ["export"]
