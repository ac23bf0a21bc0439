"""A directory of the user's own files, as a dataset."""
