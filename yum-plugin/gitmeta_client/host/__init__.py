"""What the adapters of all package managers share: settings, and the course of one run."""
