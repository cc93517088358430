"""Sites with sensors. By the rule of thumb, one more core in use is 10/260 of 50 °C: 1.92 °C."""

import math
from dataclasses import replace

from policies.estimate.heat.thermometry import Thermometry
from policies.model.envelope import Thermal
from policies.model.snapshot import Readings, Temperatures
from tests.policies.sites import site


def sensed(snapshot, chips, inlets=None):
    inlets = inlets or {}
    read = {name: Temperatures(inlets.get(name, 20), chips.get(name)) for name in chips | inlets}
    snapshot, thermometry = replace(snapshot, readings=Readings(temperatures=read)), Thermometry()
    thermometry.observe(snapshot)
    return replace(snapshot, heat=thermometry.heat)


def room(pods, chips, ceiling=math.inf, inlets=None, nodes=None, now=1000.0, **envelope):
    envelope.setdefault("thermal", Thermal(ceiling))
    return sensed(site(pods, nodes or len(chips), now=now, **envelope), chips, inlets)


def taken(transaction, kind):
    assert transaction.error is None, repr(transaction.error)
    return [action for action in transaction.actions if isinstance(action, kind)]
