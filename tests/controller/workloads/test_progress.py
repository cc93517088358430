"""A Job's notes of progress stay within the room for annotations."""

from controller.cache.pod.notes import Progress
from controller.workloads.progress import hand_on_progress, notes_to_drop
from tests.support import manifests
from tests.support.reading import read
from tests.support.waiting import eventually


def notes(indexes):
    """The higher the index, the newer."""
    note = Progress(seconds=1, at=0, pod="0" * 36)
    return {
        f"{Progress.key}-{n}": note.model_copy(update={"at": float(n)}).model_dump_json()
        for n in indexes
    }


def test_ended_indexes_go_before_the_oldest():
    metadata = {"uid": "j", "creationTimestamp": "2027-01-01T00:00:00Z"}
    job = {"metadata": metadata | {"annotations": notes(range(1000))}, "spec": {}}
    job["status"] = {"completedIndexes": "500,900-995", "failedIndexes": "7"}
    assert set(notes_to_drop(job)) == notes([0, 1, 7, 500, *range(900, 996)]).keys()


async def test_a_job_whose_annotations_are_full_can_still_be_paused(cluster, api):
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    spec = {
        "completionMode": "Indexed",
        "completions": 5000,
        "podFailurePolicy": {"rules": [ignore]},
    }
    cluster.add(manifests.job("j", wattshed={"interruptible": "true"}, job_spec=spec))
    (pod,) = eventually(lambda: cluster.job_pods("j"))
    cluster.patch("Job", "j", {"metadata": {"annotations": notes(range(1, 2400))}})
    reader = read(cluster)
    await hand_on_progress(api, reader, reader.pod(f"default/{pod['metadata']['name']}"))
    left = cluster.get("Job", "j")["metadata"]["annotations"]
    assert left.keys() == notes([0, *range(1500, 2400)]).keys()
