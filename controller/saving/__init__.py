"""What Wattshed saves against the baseline: the same work, started on arrival, with all nodes on.

`sample` says what a site draws now and would draw without each lever, and `meter` values that over
time. Under Enforce they are shown the cluster, and in Observe mode its shadow.
"""
