"""The replies of git's smart HTTP protocol, and their cache."""
