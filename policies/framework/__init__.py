"""How a decision is made safe: it is proposed to a Transaction, whose guard may refuse it."""
