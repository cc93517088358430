"""The admission webhook, which gives the scheduling gate to the pods that a WorkloadPolicy selects.

Every replica runs `server`. The leader runs `registration`, and `releasing` to take gates back.
"""
