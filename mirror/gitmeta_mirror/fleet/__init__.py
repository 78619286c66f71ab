"""Running a fleet: operations on tags, and the snapshots that holds and picks make."""
