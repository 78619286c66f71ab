"""Fuzzing the readers of what a server sends, and of what lies in a cache."""
