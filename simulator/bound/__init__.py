"""The least grid energy, carbon or cost of any schedule, as a yardstick for policies."""
