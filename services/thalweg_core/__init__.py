"""Use cases with typed results and domain errors, independent of HTTP and of the CLI."""
