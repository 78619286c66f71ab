"""Reading and writing compressed metadata."""
