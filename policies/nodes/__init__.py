"""Fitting the same work on fewer nodes: smaller requests, fuller nodes, emptied nodes."""
