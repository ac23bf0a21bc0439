"""Lightning loggers for the history of a run."""
