"""Stand-ins for the world: trace replay, reports and the local cluster."""
