"""Imports a live cluster through its API and its Prometheus."""
