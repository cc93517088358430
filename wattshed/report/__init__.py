"""`wattshed report`: the stored accounts, summed over a period."""
