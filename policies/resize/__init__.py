"""The CPU of running pods: the size that each should have, cut until the ledger holds."""
