"""The least grid energy that any schedule could use, as a yardstick for policies."""
