"""Judges a run from the API server's history alone. It imports nothing else of the project,
so that a mistake in the operator's reading of the cluster cannot hide itself."""
