"""The ways to switch a machine. A driver does as it is told; `nodepower` decides whether."""
