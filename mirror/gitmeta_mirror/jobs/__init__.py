"""What the commands and the scheduler run: syncs, checks, upkeep and tag moves."""
