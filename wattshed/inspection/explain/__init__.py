"""`wattshed explain`: why a pod or node is as it is, until when, and what would change that."""
