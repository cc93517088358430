"""Simulated kubelets for every Node of a cluster. They share no reading of pods with the operator,
so that a mistake in either shows up as a disagreement."""
