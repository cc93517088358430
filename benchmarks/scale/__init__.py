"""Wattshed's speed beside kube-scheduler's, and its cost at the largest size of cluster."""
