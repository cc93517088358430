"""What really happens to pods, nodes and the site, of which a policy sees only a part."""
