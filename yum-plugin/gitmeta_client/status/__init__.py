"""`gitmeta-client status` for dnf 4 and dnf5. It reads files, and makes no request."""
