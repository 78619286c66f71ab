"""What RPM metadata means: versions, packages, advisories and their locations."""
