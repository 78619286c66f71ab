"""The public address of `jobs/sync.py`, for other programs."""

from gitmeta_mirror.jobs.driver import Outcome, SyncOptions
from gitmeta_mirror.jobs.sync import sync

__all__ = ["Outcome", "SyncOptions", "sync"]
