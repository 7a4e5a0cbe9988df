"""Record formats, ids, sequences, JSON Schemas and SQL migrations. This package does no network I/O."""
