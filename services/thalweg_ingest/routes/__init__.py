"""The routes of the ingest API."""
