"""Making upstream's own compressed files again, bit for bit, from a snapshot's plain content."""
