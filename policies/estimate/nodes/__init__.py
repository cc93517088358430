"""Models of a node: its CPU, its watts, and whether its jobs end on time."""
