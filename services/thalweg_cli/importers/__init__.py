"""Reading event files and sending them, for `thalweg send`."""
