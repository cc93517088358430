"""The pods and the forecast that the scenes use, and the Job that waits for the sun."""

import math
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.e2e.real_kubelet.builds import BUSYBOX_IMAGE
from tests.support import manifests
from tests.support.cluster import condition

ZONE = "Europe/Berlin"
STEP_SECONDS = 10
JOB_SECONDS = 10
TIMING = {"due": "30m", "duration": f"{JOB_SECONDS}s"}
UNTIL_TERMINATED = "trap 'echo goodbye >/dev/termination-log; exit' TERM; /busybox sleep 1d & wait"


def running(script, manifest):
    """The Pod, or the owner of pods, with a container that runs that shell script."""
    spec = manifest["spec"].get("template", manifest)["spec"]
    spec["containers"][0] |= {"image": BUSYBOX_IMAGE, "command": ["/busybox", "sh", "-c", script]}
    return manifest


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def forecast_sunrise(rack, in_seconds):
    """Apply a CSV file as a German inverter's portal saves it. Returns the time of sunrise."""
    now = math.ceil(time.time() / STEP_SECONDS) * STEP_SECONDS
    sunrise = now + math.ceil(in_seconds / STEP_SECONDS) * STEP_SECONDS
    rows = ["Zeit;PV [kW]"]
    for moment in range(now - 60, sunrise + 1800, STEP_SECONDS):
        local = datetime.fromtimestamp(moment, ZoneInfo(ZONE))
        rows.append(f"{local:%d.%m.%Y %H:%M:%S};{'4,5' if moment >= sunrise else '0,0'}")
    path = rack.out / "roof.csv"
    path.write_text("\n".join(rows))
    rack.wattshed("forecast", "apply", path, f"--timezone={ZONE}", "--envelope=site")
    generation = rack.cluster.get("PowerEnvelope", "site")["metadata"]["generation"]
    rack.wait(lambda: envelope_status(rack)["observedGeneration"] == generation)
    rack.say(f"The sun rises in {sunrise - time.time():.0f} s")
    return sunrise


def envelope_status(rack):
    return rack.cluster.get("PowerEnvelope", "site")["status"]


def job(name, node, **more):
    """A Job for that node. Its termination message is the boot ID of the kernel that it ran on."""
    script = f"/busybox sleep {JOB_SECONDS}; /busybox cat /proc/sys/kernel/random/boot_id"
    manifest = manifests.job(name, "500m", nodeSelector={"kubernetes.io/hostname": node}, **more)
    return running(f"({script}) >/dev/termination-log", manifest)


def submit_held_job(rack, name, node):
    """Returns once the Job is waiting for the sun."""
    rack.cluster.add(job(name, node, wattshed=TIMING))

    def reason():
        return condition(rack.cluster.job_pods(name)[0], "PodScheduled")["reason"]

    rack.wait(lambda: reason() == "WaitingForGreenPower")


def await_job_in_the_sun(rack, name, node, sunrise):
    cluster = rack.cluster
    time.sleep(max(sunrise - time.time(), 0))
    rack.wait(lambda: cluster.get("Job", name)["status"]["succeeded"] == 1)
    (pod,) = cluster.job_pods(name)
    ran = pod["status"]["containerStatuses"][0]["state"]["terminated"]
    assert ran["message"].strip() == cluster.node(node)["status"]["nodeInfo"]["bootID"]
    bound = seconds(condition(pod, "PodScheduled")["lastTransitionTime"])
    # The planner's slots are no finer than this, and one that is mostly sunny will do for it.
    assert bound > sunrise - STEP_SECONDS, f"it was bound {sunrise - bound:.0f} s before sunrise"
    rack.wait(lambda: rack.prometheus.value('wattshed_batch_jobs_total{outcome="on_time"} > 0'))
    rack.say(
        f"From sunrise: bound at {bound - sunrise:+.0f} s, running on the kernel of {node}"
        f" from {seconds(ran['startedAt']) - sunrise:+.0f} s"
        f" to {seconds(ran['finishedAt']) - sunrise:+.0f} s, and on time"
    )
