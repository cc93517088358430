"""A cluster, its work and its power over some days: what a simulation replays."""
