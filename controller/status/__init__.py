"""What the operator tells people: metrics, statuses and the reasons behind its decisions."""
