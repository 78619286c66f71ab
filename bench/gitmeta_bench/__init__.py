"""The harness that compares gitmeta with full downloads, zchunk and delta RPMs."""
