"""The public address of `history/selectors.py`, for other programs."""

from gitmeta_mirror.history.selectors import resolve

__all__ = ["resolve"]
