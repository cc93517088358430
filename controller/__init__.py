"""Everything that touches the outside: the Kubernetes API, BMCs, telemetry and forecasts."""
