"""`wattshed status`: the state of every envelope, and tests of all that it depends on."""
