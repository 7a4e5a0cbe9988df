"""Pure functions from an envelope and a body to parsed events."""
