"""Workspaces, members, tokens and rules, stored as records of the control topic."""
