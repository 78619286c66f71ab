"""Mirroring every repository under one folder, and publishing into that same folder."""
