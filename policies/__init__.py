"""Decisions. No I/O, no clock and no Kubernetes types: a Snapshot goes in, Actions come out."""
