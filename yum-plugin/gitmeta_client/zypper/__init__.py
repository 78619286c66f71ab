"""The work of the zypper plugin; see zypper-gitmeta(8)."""
