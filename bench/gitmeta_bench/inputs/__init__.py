"""Where a series of snapshots comes from: a folder, a channel, a replay or the generator."""
