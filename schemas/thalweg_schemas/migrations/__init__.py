"""The numbered SQL migrations."""
