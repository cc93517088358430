"""What one pod object says by itself, before any related object is looked at."""
