"""Asks libsolv what machines can install from a tag, and what they can upgrade to."""
