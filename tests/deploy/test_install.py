import re
import subprocess
from itertools import product

import pytest
import yaml

from controller.cache.pod.pinning import why_pinned
from simulator.local.binaries import Binaries
from simulator.local.kubelets.fleet import Fleet
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE, ROOT
from tests.support.waiting import eventually
from wattshed import __version__
from wattshed.inspection.status.permissions import NEEDS, WEBHOOK

pytestmark = pytest.mark.slow

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
REFUSAL = "node asleep is off, .* kubectl delete powerenvelopes --all"
OPTIONS = (
    "admissionPolicy",
    "serviceMonitor",
    "prometheusRule",
    "dashboard",
    "wakeOnLAN",
    "metal3",
)
EVERYTHING = [f"{option}.enabled=true" for option in OPTIONS]


def run(program, *arguments):
    command = [Binaries().path(program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout


def by_name(text):
    found = filter(None, yaml.safe_load_all(text))
    return {
        (each["kind"], each["metadata"]["name"], each["metadata"].get("namespace")): each
        for each in found
    }


def chart(*settings, namespace=OPERATOR_NAMESPACE):
    options = ["--namespace", namespace, "--include-crds", "--no-hooks", "--kube-version=1.34.0"]
    options += [f"--set={setting}" for setting in settings]
    return by_name(run("helm", "template", "wattshed", "deploy", *options))


def kustomized(*folders):
    return by_name("---\n".join(run("kubectl", "kustomize", folder) for folder in folders))


def available_replicas(cluster, namespace):
    return cluster.get("Deployment", "wattshed", namespace)["status"]["availableReplicas"]


def images(cluster, namespace):
    return {pod["spec"]["containers"][0]["image"] for pod in cluster.list("Pod", namespace)}


def leftovers(cluster):
    kinds = ("CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Namespace")
    kinds += ("MutatingWebhookConfiguration",)
    names = [each["metadata"]["name"] for kind in kinds for each in cluster.list(kind)]
    return [name for name in names if "wattshed" in name]


def may_uninstall(cluster, namespace):
    trial = ["delete", "deployment/wattshed", f"--namespace={namespace}", "--dry-run=server"]
    return cluster.kubectl(*trial, check=False).returncode == 0


def put_to_sleep(cluster, namespace):
    assert may_uninstall(cluster, namespace)
    labels = {"wattshed.dev/power-state": "off"}
    cluster.add(manifests.node("asleep", labels=labels, unschedulable=True))
    eventually(lambda: not may_uninstall(cluster, namespace), interval=1)


def report_held(cluster, pods):
    patch = f'--patch={{"status": {{"held": {pods}}}}}'
    cluster.kubectl("patch", "workloadpolicy/policy", "--subresource=status", "--type=merge", patch)


def wake_up(cluster, namespace):
    cluster.patch("Node", "asleep", {"metadata": {"labels": {"wattshed.dev/power-state": None}}})
    eventually(lambda: may_uninstall(cluster, namespace), interval=1)


def test_the_chart_renders_what_kustomize_does():
    expected = kustomized(
        "deploy", "deploy/admission", "deploy/monitoring", "deploy/wake-on-lan", "deploy/metal3"
    )
    del expected["Namespace", OPERATOR_NAMESPACE, None]  # Helm makes its own

    assert chart(*EVERYTHING) == expected


def test_in_another_namespace_nothing_names_the_default_one():
    here = yaml.safe_dump(list(chart(*EVERYTHING).values()))
    elsewhere = yaml.safe_dump(list(chart(*EVERYTHING, namespace="power").values()))
    assert yaml.safe_load(elsewhere) == yaml.safe_load(here.replace(OPERATOR_NAMESPACE, "power"))


def test_the_admission_policy_spares_the_charts_namespace_and_uses_the_api_that_is_served():
    stable = "admissionregistration.k8s.io/v1"
    options = ["--namespace=power", f"--api-versions={stable}/MutatingAdmissionPolicy"]
    options += ["--kube-version=1.36.0", "--set=admissionPolicy.enabled=true"]
    rendered = by_name(run("helm", "template", "wattshed", "deploy", *options))
    policy = rendered["MutatingAdmissionPolicy", "wattshed-gate", None]
    (spared,) = policy["spec"]["matchConstraints"]["namespaceSelector"]["matchExpressions"]

    assert (policy["apiVersion"], spared["values"]) == (stable, ["kube-system", "power"])


def test_the_optional_parts_are_off_by_default():
    assert chart().keys() < kustomized("deploy").keys()


def test_without_the_webhook_nothing_of_it_is_left():
    rendered = chart("webhook.enabled=false")
    only_name_it = ("CustomResourceDefinition", "ValidatingAdmissionPolicy")
    rest = [each for (kind, *_), each in rendered.items() if kind not in only_name_it]
    assert not re.search("webhook-address|wattshed-webhook|mutatingwebhook", str(rest), re.I)


def test_values_reach_the_objects():
    rendered = chart(
        "image.repository=registry.example/wattshed",
        "image.tag=7",
        "replicas=1",
        "extraArgs={--no-leader-elect}",
        "nodeSelector.site=a",
        "resources.limits.memory=4Gi",
        "serviceMonitor.enabled=true",
        "serviceMonitor.labels.release=prometheus",
    )
    deployment = rendered["Deployment", "wattshed", OPERATOR_NAMESPACE]["spec"]
    (container,) = deployment["template"]["spec"]["containers"]
    monitor = rendered["ServiceMonitor", "wattshed", OPERATOR_NAMESPACE]

    assert deployment["replicas"] == 1
    assert deployment["template"]["spec"]["nodeSelector"] == {"site": "a"}
    assert container["image"] == "registry.example/wattshed:7"
    assert [container["args"][0], container["args"][-1]] == ["run", "--no-leader-elect"]
    assert container["resources"] == {"limits": {"memory": "4Gi"}}
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_no_drain_moves_a_replica_whatever_annotations_are_added():
    deployment = chart("podAnnotations.team=power")["Deployment", "wattshed", OPERATOR_NAMESPACE]
    pod = deployment["spec"]["template"]
    annotations = pod["metadata"]["annotations"]

    assert annotations["team"] == "power"
    assert why_pinned(pod["spec"], annotations, {"kind": "ReplicaSet"})


def test_the_roles_grant_no_resource_and_no_write_that_the_operator_does_not_need():
    def access(group, resource, verb):
        return group, resource, "read" if verb in ("get", "list", "watch") else verb

    files = [(ROOT / f"deploy/base/{name}.yaml").read_text() for name in ("rbac", "webhook")]
    documents = yaml.safe_load_all("---\n".join(files))
    granted = {
        access(*each)
        for document in documents
        for rule in document.get("rules", ())
        for each in product(rule["apiGroups"], rule["resources"], rule["verbs"])
    }
    needed = {
        access(n.group, n.resource, verb) for n in NEEDS + WEBHOOK for verb in n.verbs.split()
    }
    assert granted == needed


def test_the_chart_and_the_package_have_one_version():
    described = yaml.safe_load((ROOT / "deploy/Chart.yaml").read_text())
    assert described["version"] == described["appVersion"] == __version__


def test_helm_installs_upgrades_and_removes_under_restricted_pod_security(start_cluster):
    cluster = start_cluster(install=False)
    cluster.add(manifests.namespace("power", RESTRICTED))

    def helm(*arguments):
        run("helm", f"--kubeconfig={cluster.kubeconfig}", "--namespace=power", *arguments)

    settings = "image.repository=registry.example/wattshed,wakeOnLAN.relayTo=192.0.2.255"
    helm("install", "wattshed", "deploy", f"--set={settings}")
    (relay,) = eventually(lambda: cluster.list("Pod", "wattshed-shutdown"))
    assert relay["spec"]["hostNetwork"] and "192.0.2.255" in relay["spec"]["containers"][0]["args"]
    eventually(lambda: len(cluster.list("Pod", "power")) == 2)
    account = "--as=system:serviceaccount:power:wattshed"
    cluster.kubectl("auth", "can-i", "create", "pods", "--subresource=binding", account)
    cluster.add(manifests.envelope())

    cluster.kubectl("apply", "--server-side", "--force-conflicts", "--filename=deploy/crds/")
    helm("upgrade", "wattshed", "deploy", "--reset-then-reuse-values", "--set=image.tag=next")
    eventually(lambda: "registry.example/wattshed:next" in images(cluster, "power"))

    put_to_sleep(cluster, "power")
    with pytest.raises(AssertionError, match=REFUSAL):
        helm("uninstall", "wattshed")
    assert cluster.get("Deployment", "wattshed", "power") and cluster.get("ClusterRole", "wattshed")
    wake_up(cluster, "power")

    cluster.add(manifests.node("slowed", labels={"wattshed.dev/capped": "true"}))
    eventually(lambda: not may_uninstall(cluster, "power"), interval=1)
    with pytest.raises(AssertionError, match="node slowed has a power cap"):
        helm("uninstall", "wattshed")
    cluster.delete("Node", "slowed")
    eventually(lambda: may_uninstall(cluster, "power"), interval=1)

    cluster.add(manifests.workload_policy())
    report_held(cluster, 2)
    eventually(lambda: not may_uninstall(cluster, "power"), interval=1)
    with pytest.raises(AssertionError, match="WorkloadPolicy policy holds pods"):
        helm("uninstall", "wattshed")
    report_held(cluster, 0)
    eventually(lambda: may_uninstall(cluster, "power"), interval=1)

    helm("uninstall", "wattshed")
    assert "wattshed-uninstall" not in str(cluster.list("ConfigMap", "power"))
    assert cluster.list("Deployment", "power") == []
    assert len(cluster.list("PowerEnvelope")) == 1
    cluster.kubectl("delete", "--filename=deploy/crds/")
    eventually(lambda: leftovers(cluster) == [])


def test_kustomize_installs_and_removes_as_the_guide_says(start_cluster, tmp_path):
    cluster = start_cluster(install=False)
    guide = (ROOT / "docs/install.md").read_text()
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    site = tmp_path / "site"
    site.mkdir()
    (site / "kustomization.yaml").write_text(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])
    cluster.add(manifests.node("a"))
    cluster.control_plane.start_scheduler()

    with Fleet(cluster.kubeconfig):
        cluster.kubectl("apply", "--server-side", "--warnings-as-errors", "-k", site)
        labels = cluster.get("Namespace", OPERATOR_NAMESPACE)["metadata"]["labels"]
        assert RESTRICTED.items() <= labels.items()
        eventually(lambda: available_replicas(cluster, OPERATOR_NAMESPACE) == 2)
        assert images(cluster, OPERATOR_NAMESPACE) == {"registry.example/wattshed:0.1.0"}
        assert leftovers(cluster)

        put_to_sleep(cluster, OPERATOR_NAMESPACE)
        before = leftovers(cluster)
        assert re.search(REFUSAL, cluster.kubectl("delete", "-k", site, check=False).stderr)
        # The webhook's registration goes, as it must be possible to switch that off at any time.
        assert cluster.list("MutatingWebhookConfiguration") == []
        assert leftovers(cluster) == before[:-1]
        assert available_replicas(cluster, OPERATOR_NAMESPACE) == 2
        assert "deletionTimestamp" not in cluster.get("Namespace", OPERATOR_NAMESPACE)["metadata"]
        wake_up(cluster, OPERATOR_NAMESPACE)

        cluster.kubectl("delete", "--ignore-not-found", "-k", site, "-l", "!wattshed.dev/keep")
        assert leftovers(cluster) == [OPERATOR_NAMESPACE]
        cluster.kubectl("delete", "--ignore-not-found", "-k", site)
        assert leftovers(cluster) == []


@pytest.mark.parametrize(
    "request_",
    [
        "get secrets --namespace=default",
        "list secrets --namespace=wattshed-system",
        "create pods --namespace=wattshed-system",
        "delete pods --namespace=default",
        "delete nodes",
        "patch powerenvelopes",
        "patch nodepowerprofiles",
        "patch workloadpolicies",
        "create mutatingwebhookconfigurations",
        "patch mutatingwebhookconfigurations/another",
        "patch secrets/bmc --namespace=wattshed-system",
    ],
)
def test_the_operator_may_not(cluster, request_):
    account = f"--as=system:serviceaccount:{OPERATOR_NAMESPACE}:wattshed"
    answer = cluster.kubectl("auth", "can-i", *request_.split(), account, check=False)
    assert answer.stdout.strip() == "no"
