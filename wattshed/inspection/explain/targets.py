"""From what the user typed to its explanation."""

from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import JOBS, NODES, PODS, Raw, Resource
from policies.model.wording import some
from wattshed.inspection.explain.context import read_context
from wattshed.inspection.explain.explanation import Commands, Explanation
from wattshed.inspection.explain.nodes import explain_node
from wattshed.inspection.explain.pods import explain_pod
from wattshed.inspection.explain.workloads import explain_podless_job
from wattshed.inspection.objects import if_allowed

# As kubectl spells them.
SPELLINGS = {
    **dict.fromkeys(("pod", "pods", "po"), PODS),
    **dict.fromkeys(("job", "jobs", "job.batch", "jobs.batch"), JOBS),
    **dict.fromkeys(("node", "nodes", "no"), NODES),
}
JOB_UID_LABEL = "batch.kubernetes.io/controller-uid"


def parse_target(words: list[str]) -> tuple[Resource, str]:
    kind, _, name = "/".join(words).partition("/")
    if kind.lower() not in SPELLINGS or not name:
        raise UserError(f"cannot explain {' '.join(words)!r}; give pod/NAME, job/NAME or node/NAME")
    if "/" in name:
        raise UserError(f"{name!r} is not one name; give a pod's namespace with -n")
    return SPELLINGS[kind.lower()], name


async def explain(
    api: Api,
    target: tuple[Resource, str],
    namespace: str,
    operator_namespace: str,
    commands: Commands,
) -> Explanation:
    resource, name = target
    raw = await api.find(resource.path(name if resource is NODES else f"{namespace}/{name}"))
    if raw is None:
        raise UserError(await _why_missing(api, resource, name, namespace))
    context = await read_context(api, operator_namespace, commands)
    if resource is NODES:
        return await explain_node(api, raw, context)
    if resource is PODS:
        return await explain_pod(api, raw, context)
    if not (pods := await _pods_of(api, raw)):
        return await explain_podless_job(api, raw, context)
    pod, *others = pods
    told = await explain_pod(api, pod, context)
    if others:
        told.facts["Other pods"] = some([each["metadata"]["name"] for each in others])
    return told


async def _pods_of(api: Api, job: Raw) -> list[Raw]:
    """The one most in need of an explanation first: waiting, then running, then the newest."""
    metadata = job["metadata"]
    selector = {"labelSelector": f"{JOB_UID_LABEL}={metadata['uid']}"}
    pods = await api.items(PODS.path(f"{metadata['namespace']}/"), selector)
    if job["spec"].get("suspend"):
        return []  # any that are left have ended, or are being deleted
    urgency = {"Pending": 2, "Running": 1}
    return sorted(
        pods,
        key=lambda pod: (
            urgency.get(pod["status"].get("phase"), 0),
            pod["metadata"]["creationTimestamp"],
        ),
        reverse=True,
    )


async def _why_missing(api: Api, resource: Resource, name: str, namespace: str) -> str:
    missing = f"there is no {resource.kind.lower()} {name!r}"
    if resource is NODES:
        return missing
    missing += f" in namespace {namespace}"
    job = await if_allowed(api.find(JOBS.path(f"{namespace}/{name}")), None)
    if job is not None:
        return f"{missing}; try job/{name}"
    escaped = "".join(f"\\{each}" if each in "\\,=" else each for each in name)
    selector = {"fieldSelector": f"metadata.name={escaped}"}
    elsewhere = await if_allowed(api.items(resource.path(), selector), [])
    return f"{missing}; try -n {elsewhere[0]['metadata']['namespace']}" if elsewhere else missing
