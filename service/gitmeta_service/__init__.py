"""The HTTP service: git, static files, REST, pages, plain baseurls and metrics."""
