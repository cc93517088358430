"""Rostirolla's experiments, rebuilt from a seed."""
