"""The ways to switch a machine. A driver does as it is told; `controller.power` decides whether."""
