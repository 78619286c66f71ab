"""The adapter for dnf5."""
