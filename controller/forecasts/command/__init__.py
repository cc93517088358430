"""What `wattshed forecast` does."""
