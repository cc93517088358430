"""Run times and mean CPU of jobs, as distributions."""
