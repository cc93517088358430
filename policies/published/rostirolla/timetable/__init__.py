"""The horizon as arrays: what each node holds and draws in each slot, and what may be drawn."""
