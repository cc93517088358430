"""Objects as the API server would send them."""

from controller.cache.reader import Reader
from tests.support import manifests

CREATED = 1_800_000_000


def stored(manifest, at=CREATED, **status):
    metadata = manifest["metadata"]
    metadata |= {"uid": f"uid-{metadata['name']}", "creationTimestamp": manifests.timestamp(at)}
    return manifest | {"status": status}


def pod(name="p", *, owner=None, status=None, at=CREATED, **more):
    raw = stored(manifests.pod(name, **more), at, **status or {})
    if owner:
        kind, owner_name = owner.split("/")
        reference = {"kind": kind, "name": owner_name, "uid": f"uid-{owner_name}"}
        raw["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return raw


def job(name="j", annotations=None, status=None, **job_spec):
    raw = stored(manifests.job(name, job_spec=job_spec), **status or {})
    raw["metadata"]["annotations"] = annotations or {}
    return raw


def space(name="default", team="genomics"):
    return stored(manifests.namespace(name, {"team": team}))


def policy(name="policy", *, at=CREATED, **spec):
    raw = stored(manifests.workload_policy(name, **spec), at)
    raw["metadata"]["generation"] = 1
    return raw


def container(name, cpu=None, limit=None, *, memory="64Mi", fixed_memory=False, **more):
    requests = {key: value for key, value in {"cpu": cpu, "memory": memory}.items() if value}
    limits = ({"cpu": limit} if limit else {}) | ({"memory": memory} if fixed_memory else {})
    resources = {"requests": requests, "limits": limits}
    return {"name": name, "image": manifests.IMAGE, "resources": resources, **more}


def reader_of(*objects, **options):
    reader = Reader(**options)
    for raw in objects:
        reader.put(raw["kind"], raw)
    return reader


def seen(*objects, **options):
    """The pod default/p, and its problems."""
    reader = reader_of(*objects, **options)
    return reader.pod("default/p"), reader.problems("default/p")
