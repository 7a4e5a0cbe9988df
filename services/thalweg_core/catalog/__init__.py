"""Jobs, datasets, runs and search."""
