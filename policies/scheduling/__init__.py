"""The parts that policies are composed of."""
