"""The web UI: static assets, session routes and graph layout."""
