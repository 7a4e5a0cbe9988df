"""The HTTP layer that all roles share: authorization, errors, typed routes and the server protocol."""
