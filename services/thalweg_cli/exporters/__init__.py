"""Reading a workspace and writing files, for `thalweg export` and `thalweg tail`."""
