"""The Grafana dashboard, built with Grafana's Foundation SDK."""
