"""What `wattshed status`, `explain` and `plan` read from a cluster. Nothing here changes it."""
