"""The policies of Rostirolla, 2019, which plan under a power envelope."""

from functools import partial

from policies.nodes.idle import IdleFor
from policies.policy import Policy, Preset
from policies.published.rostirolla.genetic.fill import Genetic
from policies.published.rostirolla.online.events import outdated
from policies.published.rostirolla.online.planner import SlotPlanner
from policies.published.rostirolla.plan import as_booked
from policies.published.rostirolla.planning import Fill, one_by_one
from policies.published.rostirolla.search.methods import (
    Method,
    batch_first,
    by_value,
    earliest,
    first_node,
    least_correlated,
    least_power,
    least_waking,
    likest_shape,
    longest,
    most_energy,
    most_power,
    most_spare_energy,
    service_first,
    shortest,
)
from policies.published.rostirolla.sharing import paced_limit, share_cores, wanted_request
from policies.scheduling.queue import by_arrival, by_due_date
from policies.scheduling.scores import first, least_added_power


def planned(method: Method, fill: Fill = one_by_one) -> Policy:
    """A method that does not degrade makes a policy that never throttles or pauses."""
    return Policy(
        order=method.order,
        score=first if method.node is first_node else least_added_power,
        start=as_booked,
        planner=SlotPlanner(method, fill),
        outdated=outdated,
        request=wanted_request,
        limit=paced_limit,
        sizes=(share_cores,),
        nodes=(IdleFor(),),
        keeps_envelope=True,
        sheds=method.degrades,
        learns=True,
    )


METHODS = {
    "first-fit": (
        Method(by_value, earliest, first_node),
        "The most valuable first, at the earliest start, on the first node",
    ),
    "max-energy": (
        Method(by_value, most_spare_energy, first_node),
        "The most valuable first, when the most energy is spare",
    ),
    "batch-first": (
        Method(batch_first, most_spare_energy, first_node),
        "As max-energy, with jobs booked before services",
    ),
    "service-first": (
        Method(service_first, most_spare_energy, first_node),
        "As max-energy, with services booked before jobs",
    ),
    "cross-correlation": (
        Method(by_value, most_spare_energy, least_correlated),
        "When the most energy is spare, on the node whose load is least like the pod's",
    ),
    "cross-correlation-first": (
        Method(by_value, earliest, least_correlated),
        "At the earliest start, on the node whose load is least like the pod's",
    ),
    "cross-correlation-shape": (
        Method(by_value, likest_shape, least_correlated),
        "When spare power has the pod's shape, on the node whose load is least like it",
    ),
    "lpn": (Method(most_power, earliest, first_node), "First fit, the most power first"),
    "lpt": (Method(longest, earliest, first_node), "First fit, the longest first"),
    "spt": (Method(shortest, earliest, first_node), "First fit, the shortest first"),
    "lptpn": (Method(most_energy, earliest, first_node), "First fit, the most energy first"),
    **{
        f"{fit}-fit-{name}": (Method(order, earliest, node), f"{where}, {which} first")
        for fit, node, where in (
            ("first", first_node, "The first node"),
            ("best", least_power, "The node that adds the least power"),
        )
        for name, order, which in (
            ("due", by_due_date, "the earliest due date"),
            ("arrival", by_arrival, "the earliest arrival"),
            ("size", longest, "the longest"),
        )
    },
}

# What `genetic` starts from: each job where and when it wakes the least.
ALIGNED = Method(by_due_date, least_waking, least_power)

PRESETS = {
    **{
        name: Preset(summary, partial(planned, method))
        for name, (method, summary) in METHODS.items()
    },
    "genetic": Preset(
        "A genetic search for the fewest late jobs, and then the least energy",
        partial(planned, ALIGNED, Genetic(alpha=0.9)),
    ),
    "genetic-due": Preset(
        "A genetic search for the fewest late jobs",
        partial(planned, ALIGNED, Genetic(alpha=1.0)),
    ),
}
