"""What is learned from each kind of refused resize. The pod declares 4 cores."""

import math
from dataclasses import replace

import pytest

from controller.kube.client import ApiError
from controller.workloads.refusals import lesson
from policies.model.actions import Resize
from tests.controller.cache import objects

TOO_SMALL = "forbidden: [minimum cpu usage per Container is 1500m, but request is 1, and more]"
TOO_LARGE = "forbidden: maximum cpu usage per Pod is 6, but limit is 8"
QUOTA = "forbidden: exceeded quota: team, requested: requests.cpu=2"
THROTTLED = {"resized_request": 2, "resized_limit": 2}


def learned(status, message, request, limit, **present):
    reader = objects.reader_of(objects.pod("p", cpu=4, wattshed={"min-cpu": "100m"}))
    ((key, record),) = reader.records.items()
    pod = replace(reader.pod(key), **present)
    return lesson(ApiError(status, message), Resize(key, request, limit, ""), pod, record)


@pytest.mark.parametrize(
    ("status", "message", "least"),
    [
        (403, TOO_SMALL, 1.5),
        (403, "ratio", 2.5),
        (422, "no support", math.inf),
        (500, "", math.inf),
    ],
)
def test_after_a_cut_to_one_core_is_refused_the_next_is_milder(status, message, least):
    refusal = learned(status, message, 1, 1)
    assert (refusal.least, refusal.most) == (least, math.inf)


@pytest.mark.parametrize(
    ("message", "limit", "most"), [(TOO_LARGE, math.inf, 6), (QUOTA, 4, 3), (QUOTA, math.inf, 5)]
)
def test_after_a_raise_is_refused_the_next_is_smaller(message, limit, most):
    refusal = learned(403, message, 4, limit, **THROTTLED)
    assert (refusal.least, refusal.most) == (0, most)


def test_half_the_step_is_tried_only_once():
    first = learned(403, QUOTA, 4, 4, **THROTTLED)
    assert learned(403, QUOTA, 3, 3, refusal=first, **THROTTLED).most == 0
