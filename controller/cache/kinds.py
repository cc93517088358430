"""The kinds of object that bear on where and when a pod may run."""

from typing import NamedTuple

from controller.kube.resources import JOBS, NAMESPACES, PODS, WORKLOAD_POLICIES, Raw, Resource

DAEMON_SETS = Resource("apps/v1", "daemonsets", "DaemonSet")
VOLUMES = Resource("v1", "persistentvolumes", "PersistentVolume")
CLAIMS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
CRON_JOBS = Resource("batch/v1", "cronjobs", "CronJob")
# Three projects have a PodGroup, so these go by kubectl's qualified names.
NATIVE_GROUPS, PLUGIN_GROUPS, VOLCANO_GROUPS = POD_GROUPS = tuple(
    Resource(f"{group}/{version}", "podgroups", f"PodGroup.{group}")
    for group, version in (
        ("scheduling.k8s.io", "v1alpha2"),
        ("scheduling.x-k8s.io", "v1alpha1"),
        ("scheduling.volcano.sh", "v1beta1"),
    )
)
ADMISSION_CHECKS, FLAVORS, QUEUED_WORKLOADS = KUEUE = tuple(
    Resource("kueue.x-k8s.io/v1beta2", f"{kind.lower()}s", kind)
    for kind in ("AdmissionCheck", "ResourceFlavor", "Workload")
)


class Kind(NamedTuple):
    resource: Resource
    optional: bool = False  # a cluster need not serve it

    @property
    def name(self) -> str:
        return self.resource.kind


KINDS = (
    Kind(NAMESPACES),
    Kind(WORKLOAD_POLICIES, optional=True),  # Helm does not add a CRD on an upgrade
    Kind(JOBS),
    Kind(CRON_JOBS),
    *(Kind(each, optional=True) for each in (*POD_GROUPS, *KUEUE)),
    Kind(DAEMON_SETS),
    Kind(Resource("apps/v1", "deployments", "Deployment")),
    Kind(Resource("apps/v1", "statefulsets", "StatefulSet")),
    Kind(Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget")),
    Kind(Resource("autoscaling/v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")),
    Kind(
        Resource("autoscaling.k8s.io/v1", "verticalpodautoscalers", "VerticalPodAutoscaler"),
        optional=True,
    ),
    Kind(Resource("storage.k8s.io/v1", "storageclasses", "StorageClass")),
    Kind(Resource("storage.k8s.io/v1", "csidrivers", "CSIDriver")),
    Kind(Resource("storage.k8s.io/v1", "csinodes", "CSINode")),
    Kind(Resource("storage.k8s.io/v1", "csistoragecapacities", "CSIStorageCapacity")),
    Kind(VOLUMES),
    Kind(CLAIMS),
    Kind(PODS),
)


def controller_of(raw: Raw) -> Raw | None:
    owners = raw["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), None)
