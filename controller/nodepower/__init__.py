"""Carrying out PowerOn and PowerOff: a record on each Node, one table of steps, and the work."""
