"""The client: pull a snapshot, decide whether to trust it, and write it. Python 3.6."""
