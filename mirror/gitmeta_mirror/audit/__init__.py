"""Which security fixes a tag, a lock or a machine lacks."""
