"""Running a fleet: release-wide tags, holds and picks, and the snapshots that they make."""
