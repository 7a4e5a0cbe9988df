"""One module for each table, with its name, reads and writes.

A range `(after, until]` excludes `after` and includes `until`. `generations` and `uncommitted` delete from
several tables.
"""
