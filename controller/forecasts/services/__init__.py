"""Each forecast service: how to ask it, and what its reply means."""
