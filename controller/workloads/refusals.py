"""Learns from a resize that the API server refused, so that the next try is another."""

import math
import re
from dataclasses import replace
from http import HTTPStatus

from controller.cache.pod.record import PodRecord
from controller.cache.quantities import quantity
from controller.kube.client import ApiError
from policies.model.actions import Resize
from policies.model.pod import Pod, ResizeRefusal
from policies.model.reasons import Why

# How the LimitRanger admission plugin words a bound.
_LIMIT_RANGE = re.compile(r"(minimum|maximum) cpu usage per (Container|Pod) is ([0-9.]+m?)\b")


def lesson(error: Exception, action: Resize, pod: Pod, record: PodRecord) -> ResizeRefusal:
    """The bounds to keep to after `action` failed on `pod`, with any that were learned before.

    A bound that a LimitRange names is taken as it is. A quota or a ratio names none for the pod,
    so half the step is tried once. After anything else the pod is not resized in that direction.
    """
    earlier, named = pod.refusal, _named_bounds(str(error), record)
    reason = Why.RESIZE_REFUSED(error=_nameless(str(error)))
    refusal = replace(earlier, reason=reason) if earlier else ResizeRefusal(reason)
    may_halve = isinstance(error, ApiError) and error.status == HTTPStatus.FORBIDDEN and not earlier
    if action.cpu_request < pod.cpu_request or action.cpu_limit < pod.cpu_limit:
        asked = action.cpu_request if action.cpu_request < pod.cpu_request else action.cpu_limit
        present = pod.cpu_request if asked < pod.cpu_request else min(pod.cpu_limit, pod.peak_cpu)
        if (least := named.get("minimum", 0.0)) <= asked:
            least = round((asked + present) / 2, 3) if may_halve and present > asked else math.inf
        return replace(refusal, least=least)
    limit = min(action.cpu_limit, pod.declared_limit)
    present, asked = (
        (pod.cpu_limit, limit) if limit > pod.cpu_limit else (pod.cpu_request, action.cpu_request)
    )
    if (most := named.get("maximum", math.inf)) >= asked:
        most = round((min(asked, 2 * pod.cpu) + present) / 2, 3) if may_halve else 0.0
    return replace(refusal, most=most)


def _nameless(message: str) -> str:
    """Say who refused. It goes into the envelope's status, so the pod's name must not."""
    if bound := _LIMIT_RANGE.search(message):
        return f"by a LimitRange: {bound[0]}"
    return "by a ResourceQuota" if "exceeded quota" in message else "see the ResizeFailed Events"


def _named_bounds(message: str, record: PodRecord) -> dict[str, float]:
    """In cores for the whole pod, whose containers are resized in proportion to their requests."""
    requests = [each.request for each in record.resources.original if each.request] or [1]
    bounds: dict[str, list[float]] = {}
    for kind, scope, amount in _LIMIT_RANGE.findall(message):
        nearest = min(requests) if kind == "minimum" else max(requests)
        scale = sum(requests) / nearest if scope == "Container" else 1.0
        bounds.setdefault(kind, []).append(quantity(amount) * scale + record.resources.overhead_cpu)
    return {kind: (max if kind == "minimum" else min)(found) for kind, found in bounds.items()}
