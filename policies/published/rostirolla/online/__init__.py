"""Keeping a plan current as pods come and go and the supply changes."""
