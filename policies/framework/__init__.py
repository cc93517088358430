"""The one place that refuses an unsafe action, whichever policy asked."""
