"""Administrative use cases.

Functions that write control records take a `ControlPlane`, and those that only read them a `ControlState`.
Arguments are validated before any write, but a `ConflictError` can follow one. Heavy imports are lazy,
because the CLI calls the validators while it parses arguments.
"""
