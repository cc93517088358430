import pytest

from controller.nodepower.steps import handler, reconciler
from tests.support.bmcs import Pdu
from tests.support.power import PowerRig


@pytest.fixture
def start_power(cluster, kubelets, monkeypatch):
    monkeypatch.setattr(handler, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(reconciler, "LONGEST_POLL_SECONDS", 0.5)
    rigs = []

    def start(**options):
        rigs.append(PowerRig(cluster, **options))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.stop()


@pytest.fixture
def power(start_power):
    return start_power()


@pytest.fixture
def pdu(cluster):
    with Pdu(cluster) as server:
        yield server
