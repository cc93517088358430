import json
import time
from datetime import datetime

import pytest
import yaml

from controller.errors import UserError
from policies.model.reasons import Why
from tests.support import manifests
from tests.support.commands import Commands, follow_advice
from tests.support.waiting import eventually


@pytest.fixture
def wattshed(cluster):
    return Commands(cluster.kubeconfig)


def explained(wattshed, target, state):
    """Its explanation, once it is in that state."""

    def check():
        found = wattshed.json("explain", target)
        assert found["state"] == state, found
        return found

    return eventually(check, interval=0.5)


def test_an_admin_follows_the_advice_on_a_running_cluster(cluster, kubelets, operator, wattshed):
    now = time.time()
    sun = [(now - 60, 0), (now + 3600, 2000), (now + 7200, 2000)]
    cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
    cluster.add(manifests.envelope(points=sun, nodePower={"idleAfter": "1h"}))
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["observedGeneration"])
    cluster.add(manifests.pod("web", cpu=3, wattshed={"min-cpu": "1"}))
    busy = eventually(lambda: cluster.node_of("web"))
    idle = {"a": "b", "b": "a"}[busy]
    cluster.add(manifests.job("render", cpu=3, wattshed={"due": "3h", "duration": "10m"}))
    eventually(lambda: cluster.job_pods("render"))

    # A held job: why, and until when.
    explained(wattshed, "job/render", "WaitingForGreenPower")
    until = eventually(lambda: wattshed.json("explain", "job", "render")["until"])
    assert now + 3500 < datetime.fromisoformat(until).timestamp() < now + 3 * 3600 - 600
    pod = cluster.job_pods("render")[0]["metadata"]["name"]
    text = wattshed.text("explain", f"pod/{pod}")
    assert text.startswith(f"pod/{pod} in default is waiting for green power\n")
    assert "for renewable power" in text and "10 min, as declared" in text

    # The same in the status and the plan.
    eventually(lambda: "1 held, 0 throttled" in wattshed.text("status"))
    eventually(lambda: f"default/{pod} at " in wattshed.text("status"))  # published apart
    text = wattshed.text("status")
    assert f"default/{pod} at " in text and "275 W (modelled), 0% green" in text  # 175 + 100
    ((planned,),) = [plan["jobs"] for plan in wattshed.json("plan")["plans"]]
    assert (planned["pod"], planned["state"]) == (f"default/{pod}", "Waiting")

    # Nodes that are on say why.
    assert "default/web has no controller" in wattshed.text("explain", f"node/{busy}")
    assert explained(wattshed, f"node/{idle}", "KeptOn")["why"][0].startswith("It goes off at ")
    cluster.patch("PowerEnvelope", "site", {"spec": {"nodePower": {"idleAfter": "1s"}}})

    # One annotation wakes a node and keeps it on, and taking it away lets the node go.
    follow_advice(cluster, explained(wattshed, f"node/{idle}", "Off"), "keep-on=true")
    kept = explained(wattshed, f"node/{idle}", "StaysOn")
    assert kubelets.machines[idle].state == "on"
    assert kept["why"] == ["It is annotated wattshed.dev/keep-on."]
    follow_advice(cluster, kept, "keep-on-")
    explained(wattshed, f"node/{idle}", "Off")

    # Another starts the job in the dark.
    follow_advice(cluster, wattshed.json("explain", "job/render"), "run-now=true")
    explained(wattshed, "job/render", "Running")
    eventually(lambda: "released by hand" in wattshed.json("explain", "job/render")["why"][0])
    eventually(lambda: wattshed.json("plan")["plans"][0]["jobs"][0]["state"] == "Running")
    ends_at = datetime.fromisoformat(wattshed.json("plan")["plans"][0]["jobs"][0]["endsAt"])
    assert ends_at.timestamp() < time.time() + 700  # and not where the plan had it

    # Both nodes draw 175 W, so the service has to give up more than one core of 25 W.
    cluster.patch("PowerEnvelope", "site", {"spec": {"grid": {"limitWatts": 320}}})
    explained(wattshed, "pod/web", "Throttled")
    eventually(lambda: "within 320 W" in wattshed.text("explain", "pod/web"))
    eventually(lambda: "Raise grid.limitWatts of site" in wattshed.text("explain", "pod/web"))

    # What a stopped operator left behind is not passed off as current.
    assert wattshed.json("status")["operator"]["leader"]
    operator.stop()
    for command in (("status",), ("plan",), ("explain", "pod/web")):
        assert "No operator has been leading since" in wattshed.text(*command)
    assert wattshed.run("status", "--check").exit_code == 1


def test_an_owner_with_rights_to_pods_alone_gets_the_reason(cluster):
    cluster.add(manifests.namespace("team"), manifests.envelope())
    eventually(lambda: cluster.get("ServiceAccount", "default", "team"))
    cluster.add(manifests.pod("p", namespace="team", wattshed={"dew": "1h", "duration": "soon"}))
    waits = {"type": "PodScheduled", "status": "False", "reason": "WaitingForEnvelope"}
    status = {"status": {"conditions": [waits | {"message": "held [bold]\x1b[2Jfor power"}]}}
    in_team = ("--namespace", "team")
    cluster.kubectl("patch", "pod/p", *in_team, "--subresource=status", "-p", json.dumps(status))
    cluster.kubectl("create", "role", "r", *in_team, "--verb=get", "--resource=pods")
    bind = ("--role=r", "--serviceaccount=team:default")
    cluster.kubectl("create", "rolebinding", "r", *in_team, *bind)
    token = cluster.kubectl("create", "token", "default", *in_team).stdout.strip()
    kubeconfig = cluster.control_plane.kubeconfig_for("owner", token)
    config = yaml.safe_load(kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "team"
    kubeconfig.write_text(yaml.safe_dump(config))

    text = Commands(kubeconfig).text("explain", "po/p")

    assert "pod/p in team is waiting for room in the power envelope" in text
    assert "Held [bold] [2Jfor power." in text  # neither markup nor a control sequence
    assert 'wattshed.dev/duration: "soon"' in text
    assert "Lease" not in text  # which it may not see, and so says nothing about


@pytest.mark.parametrize(
    ("spec", "state", "phrase"),
    [
        ({}, "Undecided", "No operator has a Lease in wattshed-system"),
        ({"schedulerName": "other"}, "WithAnotherScheduler", "is waiting for other"),
        ({"schedulingGates": [{"name": "a.example/quota"}]}, "Gated", "a.example/quota is lifted"),
        ({"schedulerName": "other", "nodeName": "a"}, "NotOptedIn", "never holds or resizes"),
    ],
)
def test_a_pod_that_wattshed_is_not_holding_says_so(cluster, wattshed, spec, state, phrase):
    cluster.add(manifests.node("a"), manifests.pod("p", **spec))
    assert wattshed.json("explain", "pod/p")["state"] == state
    assert phrase in wattshed.text("explain", "pod/p")


@pytest.mark.parametrize(
    ("reason", "message", "advice"),
    [
        ("WaitingForNode", Why.NODE_ASLEEP(), "nodePower.spare"),
        ("WaitingForNode", Why.NO_COOL_NODE(), "thermal.maxCelsius"),
        ("WaitingForRelease", "held", "run-now=true"),
        ("WaitingForEnvelope", "held", '{"spec":{"precedence":"DueDate"}}'),
        ("Unschedulable", "0/1 nodes fit", "Power is not the cause"),
    ],
)
def test_the_advice_fits_the_cause_of_a_wait(cluster, wattshed, reason, message, advice):
    declared = {"class": "batch", "not-before": "1h", "due": "2h"}
    cluster.add(manifests.envelope(grid={"limitWatts": 0}), manifests.pod("p", wattshed=declared))
    waits = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    status = json.dumps({"status": {"conditions": [waits]}})
    cluster.kubectl("patch", "pod/p", "--subresource=status", "-p", status)
    assert advice in wattshed.text("explain", "pod/p")


def test_each_kind_of_node_has_its_reason(cluster, wattshed):
    def switched(step, **more):
        record = {"step": step, "since": time.time(), "cordoned": True, "reason": "no link", **more}
        return {"annotations": {"wattshed.dev/power": json.dumps(record)}, "unschedulable": True}

    cases = {
        "stuck": (switched("stuck", cause="BootFailed"), "Stuck", "No link."),
        "draining": (switched("draining"), "Draining", "Call that off"),
        "stopping": (switched("stopping"), "Stopping", "shutdown time"),
        "booting": (switched("booting"), "Booting", "boot time"),
        "resting": (switched("off", failures=1, retryAt=time.time() + 900), "Off", "(in 1"),
        "cordoned": ({"unschedulable": True}, "Unavailable", "uncordon cordoned"),
        "mended": (
            {"annotations": {"wattshed.dev/maintenance": "yes"}},
            "LeftAlone",
            "maintenance-",
        ),
        "master": ({"labels": {"node-role.kubernetes.io/etcd": ""}}, "StaysOn", "control-plane"),
        "driverless": ({"labels": {"model": "old"}}, "StaysOn", "Add a driver"),
        "outside": ({}, "StaysOn", "No PowerEnvelope selects it"),
        "watched": ({"labels": {"site": "a"}}, "StaysOn", "Observe mode"),
    }
    cluster.add(
        manifests.profile(),
        manifests.profile("old", driver=None, nodeSelector={"matchLabels": {"model": "old"}}),
        manifests.envelope(mode="Observe", nodeSelector={"matchLabels": {"site": "a"}}),
        *(manifests.node(name, **fields) for name, (fields, _, _) in cases.items()),
    )
    for name, (_, state, phrase) in cases.items():
        assert wattshed.json("explain", f"node/{name}")["state"] == state
        assert phrase in wattshed.text("explain", f"node/{name}")
    assert wattshed.json("status")["failingNodes"] == {"stuck": "BootFailed: no link"}

    follow_advice(cluster, wattshed.json("explain", "node/watched"), "Enforce")
    assert cluster.get("PowerEnvelope", "site")["spec"]["mode"] == "Enforce"


def test_a_wrong_name_is_met_with_the_right_one(cluster, wattshed):
    cluster.add(manifests.job("render", job_spec={"parallelism": 0}), manifests.pod("web"))
    for words, message in (
        (["pod/render"], "no pod 'render' in namespace default; try job/render"),
        (["pod/web", "-n", "kube-system"], "try -n default"),
        (["job/render"], "has no pods; see kubectl describe job"),
        (["node/a,b=c"], "there is no node 'a,b=c'"),
        (["pod/a,b=c"], "there is no pod 'a,b=c'"),
        (["pod/default/web"], "give a pod's namespace with -n"),
        (["web"], "give pod/NAME, job/NAME or node/NAME"),
    ):
        with pytest.raises(UserError, match=message):
            wattshed.run("explain", *words)
