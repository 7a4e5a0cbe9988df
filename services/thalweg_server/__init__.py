"""Process startup: the composition root of the roles."""
