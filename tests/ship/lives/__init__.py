"""Two machines, with and without gitmeta, must answer alike through a seeded life."""
