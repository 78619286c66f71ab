"""gitmeta's own speed and size targets, one module to a group. Times count only as ratios."""
