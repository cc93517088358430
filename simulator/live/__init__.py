"""A scenario played on the local cluster, with the real operator and time compressed."""
