"""Runs each envelope's policy on the view, and has its actions carried out."""
