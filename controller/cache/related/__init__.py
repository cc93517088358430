"""The other objects that bear on a pod, each cut down to what matters here.

A change that leaves the cut-down value equal, as most status updates do, touches no pod.
"""
