"""Downloading from upstream or from a primary server, and cutting the result into git."""
