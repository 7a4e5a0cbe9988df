"""The routes of the read API. Each parses its parameters and calls one use case of `thalweg_core`.

A route's name determines its OpenAPI `operationId`, and so the function names of generated clients. Routes
whose function has a different name set the released one with `name=`.
"""
