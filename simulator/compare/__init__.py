"""Runs several policies on one scenario and sets their figures side by side."""
