"""A site under curtailments. Its node has 8 cores, and draws 100 W idle and 300 W full."""

import time

import pytest

from controller.errors import UserError
from tests.support import manifests
from tests.support.commands import Commands
from tests.support.manifests import timestamp
from tests.support.waiting import eventually

pytestmark = pytest.mark.needs_kubernetes(33, "in-place resize")

BATCH = {"class": "batch", "duration": "1h"}


def window(name, start, end, watts, **more):
    times = {"from": timestamp(start), "until": timestamp(end)}
    return {"name": name, "limitWatts": watts, **times, **more}


def records(cluster):
    status = cluster.get("PowerEnvelope", "site").get("status", {})
    return {each["name"]: each for each in status.get("curtailments", ())}


def outcomes(cluster):
    return {name: each["outcome"] for name, each in records(cluster).items()}


def test_curtailments_are_rehearsed_kept_judged_and_remembered(cluster, kubelets, start_operator):
    operator, wattshed = start_operator(), Commands(cluster.kubeconfig)
    cluster.add(manifests.node("a", cpu=8), manifests.profile(watts=(100, 300)))
    last_hour = window("past", time.time() - 7200, time.time() - 3600, 0)
    cluster.add(manifests.envelope(grid={"curtailments": [last_hour]}))
    cluster.add(
        manifests.pod("elastic", cpu=4, limits={"cpu": "4"}, wattshed=BATCH | {"min-cpu": "1"}),
        manifests.job("rigid", cpu=2, wattshed=BATCH),
    )
    eventually(lambda: kubelets.watts_at(time.time()) == 250)

    too_deep = wattshed.text("curtail", "--to=150W", "--for=10m", "--dry-run")
    assert "It cannot be met: the grid draw peaks at 175 W" in too_deep
    assert "2 CPU in 1 pod that may be neither resized nor paused" in too_deep
    assert list(records(cluster)) == []

    told = wattshed.json("curtail", "--to=0.2kW", "--for=1h", "--name=now")
    assert told["expected"]["met"] and told["expected"]["peakWatts"] <= 200
    eventually(lambda: kubelets.watts_at(time.time()) <= 200 and outcomes(cluster))
    cluster.add(manifests.pod("hurried", cpu=2, wattshed=BATCH | {"run-now": "true"}))
    eventually(lambda: "WaitingForEnvelope" in str(cluster.pod("hurried")["status"]))
    assert "run-now does not pass it" in wattshed.text("explain", "pod/hurried")

    # This one is shed for at once, as it is less than a minute away. The other is never met.
    start = time.time() + 8
    listed = cluster.get("PowerEnvelope", "site")["spec"]["grid"]["curtailments"]
    listed += [
        window("deep", start, start + 6, 150, evictBelowPriority=1),
        window("hopeless", start + 6, start + 10, 50),
    ]
    cluster.patch("PowerEnvelope", "site", {"spec": {"grid": {"curtailments": listed}}})
    eventually(lambda: outcomes(cluster).get("hopeless") == "Missed")
    deep, hopeless = records(cluster)["deep"], records(cluster)["hopeless"]
    assert (deep["outcome"], deep["peakWatts"], deep["basis"]) == ("Met", 125, "Modelled")
    assert hopeless["overWh"] == pytest.approx(75 * hopeless["seenSeconds"] / 3600, abs=0.005)
    said = {"CurtailmentStarted", "CurtailmentMet", "CurtailmentMissed"}
    eventually(lambda: said <= {each["reason"] for each in cluster.events("site")})

    operator.stop()
    seen = records(cluster)["now"]["seenSeconds"]
    operator = start_operator()
    eventually(lambda: records(cluster)["now"]["seenSeconds"] > seen)
    labels = {"curtailment": "hopeless", "basis": "Modelled"}
    assert operator.metric("wattshed_curtailment_met", **labels) == 0
    assert operator.metric("wattshed_curtailment_peak_watts", **labels) == 125
    assert "nodeName" not in cluster.pod("hurried")["spec"]
    wattshed.text("curtail", "--cancel=now")
    # Which of the two depends on how much of its short life the restart took.
    eventually(lambda: outcomes(cluster)["now"] in ("Met", "Unknown"))
    assert outcomes(cluster) | {"now": None} == {"now": None, "deep": "Met", "hopeless": "Missed"}
    assert "peak 125 W, never over (modelled)" in wattshed.text("status")
    eventually(lambda: "nodeName" in cluster.pod("hurried")["spec"], timeout=90)


def test_the_months_peak_is_taken_over_from_the_status(cluster, start_operator):
    cluster.add(manifests.node("a", cpu=8), manifests.profile(watts=(100, 300)))
    quarter = time.time() // 900 * 900
    for name, at in (("site", quarter), ("last-month", quarter - 32 * 86_400)):
        cluster.add(manifests.envelope(name, grid={"demandCharge": {"perKW": 14}}))
        peak = f'{{"watts":2500,"at":"{timestamp(at)}","basis":"Measured"}}'
        change = f'--patch={{"status":{{"peak":{peak}}}}}'
        cluster.kubectl("patch", "penv", name, "--subresource=status", "--type=merge", change)
    operator = start_operator()
    eventually(lambda: operator.metric("wattshed_month_demand_charge", envelope="site") == 35)
    eventually(lambda: "peak" not in cluster.get("PowerEnvelope", "last-month")["status"])
    assert cluster.get("PowerEnvelope", "site")["status"]["peak"]["watts"] == 2500


@pytest.mark.parametrize(
    ("windows", "problem"),
    [
        ([window("a", 2e9, 2e9 - 1, 5)], "until must be after from"),
        ([window("a", 2e9, 2e9 + 90_000, 5, repeatOn=["Mon"])], "must last a day at most"),
        ([window("a", 2e9, 2e9 + 60, 5)] * 2, "Duplicate value"),
        ([window("a", 2e9, 2e9 + 60, 5, repeatOn=["Monday"])], "Unsupported value"),
    ],
)
def test_the_api_server_refuses_a_malformed_window(cluster, windows, problem):
    with pytest.raises(Exception, match=problem):
        cluster.add(manifests.envelope(grid={"curtailments": windows}))


def test_the_api_server_refuses_an_unknown_time_zone(cluster):
    cluster.add(manifests.envelope("right", timeZone="Asia/Kathmandu"))
    with pytest.raises(Exception, match="timeZone must be a time zone"):
        cluster.add(manifests.envelope("wrong", timeZone="Europe/Berln"))


def test_the_command_asks_which_envelope_is_meant(cluster):
    cluster.add(manifests.envelope("east"), manifests.envelope("west"))
    with pytest.raises(UserError, match="name a PowerEnvelope; the cluster has east, west"):
        Commands(cluster.kubeconfig).run("curtail", "--to=3kW", "--for=1h")
