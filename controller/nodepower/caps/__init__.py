"""Keeps each BMC at the power cap that is asked for."""
