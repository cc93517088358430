"""Seeded faults against two replicas of the operator, on a control plane of their own."""
