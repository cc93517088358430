"""Makes scenario tables from the traces and clusters that people have."""
