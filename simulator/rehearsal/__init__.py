"""What a candidate envelope would do to the present work, found by rehearsing any policy."""
