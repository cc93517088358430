"""Holding the envelope from moment to moment, and giving up the least value to do so."""
