"""`wattshed plan`: the operator's plan, or a rehearsal of candidate envelopes, as a timeline."""
