"""Slices: upstream's own records for all that one install can reach, and nothing else."""
