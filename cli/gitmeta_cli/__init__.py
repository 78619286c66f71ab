"""The `gitmeta` command: arguments and output only."""
