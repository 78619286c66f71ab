"""What the client keeps on disk: the package manager's cache, and its own git store."""
