"""Signing keys, tokens and their verification."""
