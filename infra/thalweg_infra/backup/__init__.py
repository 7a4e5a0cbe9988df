"""Backups of the log. All other data is derived from it."""
