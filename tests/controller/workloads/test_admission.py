"""The webhook's answers, registration and certificates, without a cluster."""

import base64
import json
import random
import ssl
from datetime import UTC, datetime, timedelta

import pytest

from controller.cache.pod.notes import GATE, GATED_BY
from controller.cache.selectors import label_selector
from controller.workloads.admission import certificates
from controller.workloads.admission.registration import entry
from controller.workloads.admission.review import answer
from tests.controller.cache.objects import container, pod, policy, reader_of, space

NOW = datetime.now(UTC).replace(microsecond=0)
NAMESPACES = ("default", "kube-system", "kube-flannel", "wattshed-system", "wattshed-shutdown")


def selection(*policies):
    return reader_of(*map(space, NAMESPACES), *policies).related.selection


def review(raw, *policies):
    """The patch by path. As at admission, the pod has no name, uid or creation time yet."""
    namespace = raw["metadata"].pop("namespace")
    for field in ("name", "uid", "creationTimestamp"):
        del raw["metadata"][field]
    request = {"uid": "7", "namespace": namespace, "object": raw}
    reply, result = answer(request, selection(*policies))
    response = reply["response"]
    assert (result == "gated") == ("patch" in response)
    assert response["allowed"] and response["uid"] == "7"
    patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
    return {each["path"]: each["value"] for each in patch}


def new(**more):
    return pod(**{"schedulerName": "default-scheduler", "owner": "Job/j"} | more)


def test_a_jobs_pod_gets_the_gate_and_keeps_what_it_had():
    raw = new(schedulingGates=[{"name": "queue"}], annotations={"team": "a"})
    assert review(raw, policy("night")) == {
        "/spec/schedulingGates": [{"name": "queue"}, {"name": GATE}],
        "/metadata/annotations": {"team": "a", GATED_BY: "night"},
    }


@pytest.mark.parametrize(
    "more",
    [
        {"nodeName": "a"},
        {"owner": "DaemonSet/d"},
        {"annotations": {"kubernetes.io/config.mirror": "1"}},
        {"priority": 2_000_000_000},
        {"schedulerName": "wattshed"},
        {"owner": None, "restartPolicy": "Never", "containers": [container("sh", "1", stdin=True)]},
        {"schedulingGates": [{"name": GATE}]},
        *({"namespace": name} for name in (*NAMESPACES[1:], "not-yet-known")),
    ],
    ids=str,
)
def test_these_are_never_gated(more):
    assert review(new(**more), policy(defaults={"due": "1h", "minCpuPercent": 10})) == {}


@pytest.mark.parametrize(
    ("more", "defaults", "gated"),
    [
        ({}, {"due": "1h"}, False),
        ({}, {"minCpuPercent": 50}, True),
        ({"cpu": None}, {"minCpuPercent": 50}, False),
        ({"restartPolicy": "Never"}, {"due": "1h"}, True),
        ({"priority": 10}, {}, True),
        ({"priority": 10, "preemptionPolicy": "Never"}, {}, False),
        ({"wattshed": {"class": "batch"}}, {}, True),
    ],
)
def test_another_pod_is_gated_only_where_that_can_matter(more, defaults, gated):
    assert bool(review(new(owner="ReplicaSet/r", **more), policy(defaults=defaults))) == gated


def test_a_pod_that_cannot_be_read_is_admitted_unchanged():
    assert review(new(cpu="plenty"), policy()) == {}


def test_the_webhook_is_called_only_with_a_usable_policy_and_an_envelope_in_force():
    assert entry({}, selection(policy()), enforcing=True)["rules"]
    assert not entry({}, selection(policy()), enforcing=False)["rules"]
    assert not entry({}, selection(policy(pods={"my tier": "x"})), enforcing=True)["rules"]


def test_the_registration_leaves_out_teams_that_no_policy_selects():
    teams = selection(*(policy(name, namespaces={"team": name}) for name in "ab"))
    called = label_selector(entry({}, teams, enforcing=True)["namespaceSelector"])
    assert [name for name in "abc" if called.matches({"team": name})] == ["a", "b"]
    assert not called.matches({"team": "a", "kubernetes.io/metadata.name": "wattshed-system"})


def test_the_registration_never_leaves_out_a_pod_that_some_policy_selects():
    draw = random.Random(1)

    def any_policy(name):
        raw, operators = policy(name), draw.choices(["In", "In", "NotIn", "Exists"], k=2)
        raw["spec"]["podSelector"]["matchExpressions"] = [
            {"key": draw.choice("kl"), "operator": operator}
            | ({} if operator == "Exists" else {"values": draw.sample("xyz", 2)})
            for operator in operators
        ]
        return raw

    label_sets = [{}, *({"k": k} for k in "xyz"), *({"k": k, "l": v} for k in "xyz" for v in "xyz")]
    for _ in range(100):
        chosen = selection(*map(any_policy, "abc"[: draw.randint(1, 3)]))
        called = label_selector(entry({}, chosen, enforcing=True)["objectSelector"])
        for labels in label_sets:
            if any(each.pods.matches(labels) for each in chosen.policies):
                assert called.matches(labels)


def test_over_three_years_no_replica_signs_with_an_authority_that_is_not_registered():
    stored, signers = certificates.renewed([], NOW), set()
    for day in range(3 * 365):
        now = NOW + timedelta(days=day)
        registered_before, stored = stored, certificates.renewed(stored, now)
        # One replica has read the Secret since, and another has not.
        for known in (stored, registered_before):
            signer = certificates.signer(known, now)
            assert signer in stored and signer in registered_before
            assert signer.expires_at > now + timedelta(days=100)
            signers.add(signer)
        assert len(stored) <= 2
    assert len(signers) == 5  # a new one every 245 days


def test_after_years_without_an_operator_a_new_authority_is_used_at_once():
    later = NOW + timedelta(days=800)
    (fresh,) = certificates.renewed(certificates.renewed([], NOW), later)
    assert certificates.signer([fresh], later) == fresh


def test_authorities_are_shared_through_the_secret_and_what_cannot_be_read_is_dropped():
    made = certificates.renewed([], NOW)
    data = certificates.secret_data(made) | {"tls.crt": "bm90IFBFTQ=="}
    assert certificates.read_authorities({"data": data}) == made


def test_a_client_that_trusts_the_bundle_accepts_the_service_name():
    made, name = certificates.renewed([], NOW), "wattshed-webhook.power.svc"
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    made[0].certify(serving, name)
    calling = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    calling.load_verify_locations(cadata=base64.b64decode(certificates.ca_bundle(made)).decode())

    def shake_hands(host):
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = calling.wrap_bio(down, up, server_hostname=host)
        for side in (client, serving.wrap_bio(up, down, server_side=True)):
            with pytest.raises(ssl.SSLWantReadError):
                side.do_handshake()
        client.do_handshake()

    shake_hands(name)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands("wattshed-webhook.other.svc")
