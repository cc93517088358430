"""Measurements of the present and the past, from metrics.k8s.io and Prometheus."""
