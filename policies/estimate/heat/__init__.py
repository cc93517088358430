"""Heat: predicting it, keeping under a ceiling, and placing by it."""
