"""`wattshed demo`: a solar day on a local cluster, shown as it happens."""
