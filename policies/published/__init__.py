"""The papers' methods, and the baselines that they are measured against."""
