"""Results as tables, files and a chart."""
