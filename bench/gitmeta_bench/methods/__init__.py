"""The ways to bring a client's metadata up to date."""
