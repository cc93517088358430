"""One node's way through a power cycle: the table that decides, and the work that it waits on."""
