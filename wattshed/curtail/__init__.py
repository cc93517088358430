"""`wattshed curtail`: what a curtailment would cost, and adding it to an envelope."""
