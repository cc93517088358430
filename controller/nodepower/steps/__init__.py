"""One node's way through a power cycle: the table that decides, and a handler for each step."""
