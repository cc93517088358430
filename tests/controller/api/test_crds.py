import pytest

from controller.api.crds import definitions
from controller.api.envelope import MAX_POINTS, PowerEnvelopeSpec
from hack.generate import generated
from simulator.local.admin import Refused
from tests.support import manifests

TWO_POINTS = [(0, 100), (3600, 200)]


@pytest.mark.parametrize("path", generated(), ids=lambda path: path.name)
def test_generated_files_match_the_code(path):
    assert path.read_text() == generated()[path], "run `python -m hack.generate`"


def undescribed(schema, path=""):
    for name, field in schema.get("properties", {}).items():
        if name != "metadata":
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field.get("items", field), f"{path}.{name}")


def test_every_field_is_described():
    for crd in definitions():
        assert not list(undescribed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]))


REFUSED = [
    (manifests.envelope(points=[(0, -1), (60, 1)]), "forecast[0].watts"),
    (manifests.envelope(points=[(0, 1)]), "at least 2 items"),
    (manifests.envelope(points=[(i, 1) for i in range(MAX_POINTS + 1)]), "at most 5000"),
    (manifests.envelope(renewable={"forecast": [{"time": "noon", "watts": 1}] * 2}), "date-time"),
    (manifests.envelope(policy="greenest"), '"adaptive"'),
    (manifests.envelope(grid={"limitWatts": -5}), "limitWatts"),
    (manifests.envelope(pue=0.9), "pue"),
    (manifests.envelope(nodePower={"idleAfter": "ten minutes"}), "idleAfter"),
    (manifests.envelope(nodePower={"thresholds": {"offBelow": 0.7}}), "less than onAbove"),
    (manifests.envelope(battery={"capacityWh": 0, "maxWatts": 1}), "capacityWh"),
    (
        manifests.envelope(battery={"capacityWh": 10, "maxWatts": 1, "reserveWh": 10.5}),
        "must not exceed",
    ),
    (
        manifests.envelope(nodeSelector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
        "need values",
    ),
    (manifests.envelope("x" * 64), "63"),
    (manifests.profile(watts=(-1, 5)), "watts[0]"),
]


def test_the_api_server_refuses_what_is_wrong_and_names_it(cluster):
    for manifest, named in REFUSED:
        with pytest.raises(Refused) as refusal:
            cluster.create(manifest)
        assert named in str(refusal.value)


def test_the_server_and_the_model_have_the_same_defaults(cluster):
    bare = manifests.envelope()
    del bare["spec"]
    stored = cluster.create(bare)["spec"]
    assert (stored["mode"], stored["policy"], stored["pue"]) == ("Enforce", "adaptive", 1)
    assert stored["nodePower"].items() >= {"minOn": 1, "spare": 0, "idleAfter": "10m"}.items()
    assert PowerEnvelopeSpec.model_validate(stored) == PowerEnvelopeSpec()


def test_kubectl_shows_columns_and_descriptions(cluster):
    price = {"forecast": [{"time": f"2027-06-01T0{hour}:00:00Z", "perKWh": -0.1} for hour in "12"]}
    battery = {"capacityWh": 10, "maxWatts": 2.5}
    cluster.add(manifests.envelope(points=TWO_POINTS, grid={"price": price}, battery=battery))
    header, row = cluster.kubectl("get", "penv").stdout.splitlines()
    assert header.split()[:4] == ["NAME", "MODE", "POLICY", "WATTS"]
    assert row.split()[:3] == ["site", "Enforce", "adaptive"]
    assert "off-grid" in cluster.kubectl("explain", "powerenvelope.spec.grid.limitWatts").stdout
