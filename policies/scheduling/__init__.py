"""Which pod comes next, and which node it gets. Nothing here changes the Cluster for good."""
