"""One Cluster, kept current from watch events and from what has just been decided."""
