"""Wires the parts into a running operator. A pod's way from a watch event to its binding is:

operator/watches.py -> cache/pod_cache.py -> scheduler/loop.py -> scheduler/dispatch.py
"""
