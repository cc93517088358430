"""Replays a scenario under a policy, through the same cycle and guard as the operator."""
