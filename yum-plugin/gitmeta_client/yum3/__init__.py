"""The work of the yum 3 plugin, which is in Python 2 and runs this; see yum-gitmeta(8)."""
