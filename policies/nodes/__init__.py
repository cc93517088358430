"""Node power: waking nodes for the pods that need them, and emptying those that none does."""
