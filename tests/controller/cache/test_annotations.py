import json
import math

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.cache.pod.annotations import layered, read_annotations
from policies.model.pod import Latency, Phase, PodClass
from tests.controller.cache.objects import CREATED, job, pod, seen
from tests.support.manifests import timestamp

HOUR = 3600
NAMES = "class latency due not-before duration phases min-cpu interruptible run-now".split()  # noqa: SIM905
BOMB = "[&a [x,x,x,x], &b [*a,*a,*a,*a], &c [*b,*b,*b,*b], &d [*c,*c,*c,*c], [*d,*d,*d,*d]]"
IGNORING = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def batch(**annotations):
    return pod(wattshed={"class": "batch", "due": "8h"} | annotations)


def test_every_annotation_is_read():
    declared = {"not-before": timestamp(CREATED + 60), "min-cpu": "250m", "latency": "Low"}
    read, problems = seen(batch(duration="90m", interruptible="True", **declared))
    assert (read.pod_class, read.latency, problems) == (PodClass.BATCH, Latency.LOW, ())
    assert (read.not_before, read.due_at) == (CREATED + 60, CREATED + 8 * HOUR)
    assert (read.estimate_seconds, read.min_cpu, read.interruptible) == (5400, 0.25, True)
    assert read.may_wait


def test_the_first_layer_that_speaks_for_a_setting_decides_it():
    def layer(**annotations):
        return read_annotations({f"wattshed.dev/{key}": text for key, text in annotations.items()})

    own = layer(interruptible="false", phases="[{duration: 1m, cpu: 1}]", latency="soon")
    merged = layered(own, layer(due="1h", latency="low"), layer(due="2h", interruptible="true"))
    assert (merged.interruptible, merged.due.seconds, merged.latency) == (False, HOUR, None)
    assert len(merged.malformed) == 1
    assert layered(own, layer(duration="1h")).duration is None  # its phases give it one


def test_run_now_releases_a_pod():
    assert not seen(batch(**{"run-now": "true"}))[0].may_wait


@pytest.mark.parametrize(
    "text",
    [
        "[{duration: 20m, cpu: 500m}, {duration: 1h, cpu: 4, memory: 1Ki}]",
        "- duration: 20m\r\n  cpu: 0.5\r\n- {duration: 1h, cpu: '4', memory: 1024} # peak\r\n",
        "[{duration:\u00a020m, cpu: 500m}, {duration: 1h, cpu: 4, memory: 1Ki}]",
        json.dumps(
            [{"duration": "20m", "cpu": 0.5}, {"duration": "1h", "cpu": 4, "memory": "1Ki"}],
            indent="\t",
        ),
    ],
)
def test_phases_may_be_yaml_or_json_and_give_the_duration(text):
    read, _ = seen(batch(phases=text))
    assert read.phases == (Phase(1200, 0.5), Phase(3600, 4, 1024))
    assert read.estimate_seconds == 4800


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("class", "bulk", "is not one of batch, service"),
        ("due", "tomorrow", "is not a duration"),
        ("due", "2027-06-01 18:00", "has no time zone"),
        ("due", "9999-12-31T23:59:59Z", "more than 366 days"),
        ("due", "0001-01-01T00:00:00+23:00", "more than 366 days"),
        ("not-before", "99999d", "more than 366 days"),
        ("not-before", "9h", "after the due date"),
        ("duration", "90", "with a unit"),
        ("duration", "0s", "above zero"),
        ("duration", "91d", "at most 90 days"),
        ("min-cpu", "NaN", "is not a quantity"),
        ("min-cpu", "-1", "is negative"),
        ("interruptible", "yes", "is not one of true, false"),
        ("phases", "[{duration: 1h, cpu: .nan}]", "cpu in phase 1"),
        ("phases", "[{duration: 1h, cpu: 1e99}]", "more than 4096"),
        ("phases", "[{duration: 1h, cpus: 1}]", "needs duration, cpu"),
        ("phases", "[{duration: 1h]", "neither JSON nor YAML at line 1, column 15"),
        ("phases", "[]", "1 to 96 phases"),
        ("phases", "[" + "{duration: 1d, cpu: 1}," * 91 + "]", "more than 90 days"),
        ("phases", BOMB, "aliases"),
        ("phases", "[[[1]]]", "nesting"),
        ("phases", "[" * 8000, " is n"),
        ("phases", "x" * 256 * 1024, "longer than 8192"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_annotation_is_named_with_a_right_example_and_nothing_is_held(
    name, text, fault
):
    read, (problem,) = seen(batch(**{"not-before": "1h", "latency": "low", name: text}))
    assert (read.may_wait, read.not_before, read.latency) == (False, 0, None)
    assert problem.startswith(f"annotation wattshed.dev/{name}: ") and fault in problem
    assert len(problem) < 300
    example = problem.split("For example: ")[1].split(" (or ")[0]
    ((key, value),) = yaml.safe_load(example).items()
    assert seen(pod(annotations={key: value, "wattshed.dev/class": "batch"}))[1] == ()


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.dictionaries(
        st.sampled_from(NAMES),
        st.text(st.characters(codec="utf-8"), max_size=20)
        | st.lists(
            st.sampled_from([*"[]{}:,-&*!?'\"\n 1", "duration: ", "cpu: ", "1h", "9e9", "<<"])
        ).map("".join),
    )
)
@pytest.mark.slow
def test_no_annotation_stops_a_pod_from_being_read(annotations):
    read, _ = seen(pod(wattshed=annotations))
    assert read.cpu == 1 and math.isfinite(read.not_before + (read.estimate_seconds or 0))


def test_phases_cannot_claim_much_more_than_the_pod_requests():
    phases = "[{duration: 1h, cpu: 4000, memory: 9Ti}, {duration: 1h, cpu: 100m}]"
    read, _ = seen(pod(cpu="200m", memory="1Gi", wattshed={"phases": phases}))
    assert read.phases == (Phase(HOUR, 2, 10 * 2**30), Phase(HOUR, 0.1))


@pytest.mark.parametrize(
    ("objects", "advice"),
    [
        ([pod(wattshed={"min_cpu": "1"})], "did you mean wattshed.dev/min-cpu?"),
        ([pod(wattshed={"due": "1h"})], "add wattshed.dev/class: batch"),
        ([pod(wattshed={"gang": "true"})], "neither an owner nor a group"),
        ([pod(owner="Job/j", wattshed={"interruptible": "true"}), job()], "DisruptionTarget"),
        ([pod(cpu=None, memory=None, wattshed={"min-cpu": "1"})], "BestEffort"),
    ],
)
def test_an_annotation_that_does_nothing_is_pointed_out(objects, advice):
    (problem,) = seen(*objects)[1]
    assert advice in problem


def test_a_retried_pod_is_due_when_its_job_is():
    read, _ = seen(pod(owner="Job/j", at=CREATED + HOUR, wattshed={"due": "8h"}), job())
    assert read.is_batch and read.due_at == CREATED + 8 * HOUR


@pytest.mark.parametrize(
    ("annotations", "due"), [({}, 610), ({"due": "1h"}, 610), ({"due": "1m"}, 60)]
)
def test_an_active_deadline_is_a_due_date_counted_from_the_jobs_start(annotations, due):
    started = job(activeDeadlineSeconds=600, status={"startTime": timestamp(CREATED + 10)})
    read, _ = seen(pod(owner="Job/j", wattshed=annotations), started)
    assert read.final_due_at == CREATED + due
    assert read.due_at == CREATED + min(due, 610 - 5)


@pytest.mark.parametrize(
    ("earlier_rule", "interruptible"),
    [
        ({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}, True),
        ({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}, False),
        ({"action": "Count", "onPodConditions": [{"type": "DisruptionTarget"}]}, False),
    ],
)
def test_a_job_is_interruptible_only_if_no_earlier_rule_catches_the_eviction(
    earlier_rule, interruptible
):
    owner = job(podFailurePolicy={"rules": [earlier_rule, *IGNORING["rules"]]})
    read, _ = seen(pod(owner="Job/j", wattshed={"interruptible": "true"}), owner)
    assert read.interruptible is interruptible
