"""What the cluster has shown about real use, run times, watts and the weather."""
