"""The tables and figures of runs."""
