"""The `thalweg` command. Modules import heavy dependencies lazily, to keep its startup time low."""
