"""The comparison of policies on the benchmarks page."""
