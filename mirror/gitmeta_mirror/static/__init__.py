"""The static transport: packs and pointers, which any web server can serve."""
