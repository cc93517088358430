"""Where a pod may run, and where it would rather run."""
