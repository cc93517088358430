"""What the operator knows beyond the cluster: measurements, fetched forecasts, learned models."""
