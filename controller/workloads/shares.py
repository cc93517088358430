"""Sharing a pod's CPU among its containers, in the ways that the resize subresource accepts."""

import math
from collections.abc import Sequence

from controller.cache.pod.resources import LEAST_MILLICORES, Container, Resources

# A container that requests little or nothing still needs a share of the limit to stay alive.
LEAST_WEIGHT = 100


def shares(resources: Resources, request: float, limit: float, no_limit: int) -> list[Container]:
    """The containers at these totals, in cores, each in proportion to what it declared."""
    original, overhead = resources.original, resources.overhead_cpu
    throttled = limit < resources.declared_limit
    requests = [each.request for each in original]
    if request < resources.declared_cpu:
        requests = _divided(
            round((request - overhead) * 1000),
            floors=[min(each, LEAST_MILLICORES) for each in requests],
            ceilings=requests,
            weights=requests,
        )
    limits: Sequence[int | None]
    if resources.guaranteed:
        limits = requests
    elif throttled:
        requests, limits = _under_limit(original, requests, round((limit - overhead) * 1000))
    else:
        limits = [
            declared.limit or (present.limit and max(no_limit, declared.request))
            for declared, present in zip(original, resources.containers, strict=True)
        ]
    if resources.nearly_guaranteed and list(limits) == requests:
        limits = _one_more(requests, original)
    sizes = zip(original, requests, limits, strict=True)
    return [each._replace(request=request, limit=limit) for each, request, limit in sizes]


def _under_limit(
    original: Sequence[Container], requests: list[int], total: int
) -> tuple[list[int], list[int]]:
    """Requests and limits. Requests give way only if the smallest limits leave them no room."""
    ceilings = [each.limit or math.inf for each in original]
    least = [int(min(ceiling, LEAST_MILLICORES)) for ceiling in ceilings]
    floors = [max(pair) for pair in zip(requests, least, strict=True)]
    if sum(floors) > total:
        limits = _divided(total, least, floors, floors)
        return _divided(sum(requests), [0] * len(limits), limits, limits), limits
    if math.inf in ceilings:
        weights = [max(each.request, LEAST_WEIGHT) for each in original]
    else:
        weights = [int(ceiling) - floor for ceiling, floor in zip(ceilings, floors, strict=True)]
    return requests, _divided(total, floors, ceilings, weights)


def _one_more(limits: Sequence[int], original: Sequence[Container]) -> list[int]:
    """Kubernetes refuses a resize that would turn a Burstable pod into a Guaranteed one."""
    raised = list(limits)
    for index, declared in enumerate(original):
        if raised[index] < (declared.limit or math.inf):
            raised[index] += 1
            break
    return raised


def _divided(
    total: int, floors: Sequence[int], ceilings: Sequence[float], weights: Sequence[int]
) -> list[int]:
    """Whole numbers within their bounds that add up to `total`, if the bounds allow."""
    parts = list(floors)
    while (left := total - sum(parts)) > 0:
        growing = [index for index, part in enumerate(parts) if part < ceilings[index]]
        if not growing:
            break
        weight = sum(max(weights[index], 1) for index in growing)
        for index in growing:
            due = max(left * max(weights[index], 1) // weight, 1)
            parts[index] += int(min(due, ceilings[index] - parts[index], total - sum(parts)))
    return parts
