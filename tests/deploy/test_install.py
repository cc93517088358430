import subprocess
import tomllib

import pytest
import yaml

from simulator.local.binaries import Binaries
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE, ROOT
from tests.support.waiting import eventually

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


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


def chart(*settings):
    options = ["--namespace", OPERATOR_NAMESPACE, "--include-crds", "--kube-version=1.34.0"]
    options += [f"--set={setting}" for setting in settings]
    return by_name(run("helm", "template", "wattshed", "deploy", *options))


def kustomized(*folders):
    return by_name("---\n".join(run("kubectl", "kustomize", folder) for folder in folders))


def available_replicas(cluster, namespace):
    return cluster.get("Deployment", "wattshed", namespace)["status"]["availableReplicas"]


def test_the_chart_renders_what_kustomize_does():
    expected = kustomized("deploy", "deploy/monitoring", "deploy/wake-on-lan", "deploy/admission")
    del expected["Namespace", OPERATOR_NAMESPACE, None]  # Helm makes its own
    options = ("serviceMonitor", "prometheusRule", "wakeOnLAN", "admissionPolicy")

    assert chart(*(f"{option}.enabled=true" for option in options)) == expected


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
    assert container["args"][::2] == ["run", "--no-leader-elect"]
    assert container["resources"] == {"limits": {"memory": "4Gi"}}
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_the_chart_and_the_package_have_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    described = yaml.safe_load((ROOT / "deploy/Chart.yaml").read_text())
    assert described["version"] == described["appVersion"] == version


@pytest.mark.usefixtures("kubelets", "kube_scheduler")
def test_kustomize_installs_two_replicas_under_restricted_pod_security(cluster):
    cluster.add(manifests.node("a"))
    cluster.kubectl("apply", "--server-side", "--warnings-as-errors", "--kustomize=deploy")

    labels = cluster.get("Namespace", OPERATOR_NAMESPACE)["metadata"]["labels"]
    assert RESTRICTED.items() <= labels.items()
    eventually(lambda: available_replicas(cluster, OPERATOR_NAMESPACE) == 2)


def test_helm_installs_upgrades_and_removes_under_restricted_pod_security(start_cluster):
    cluster = start_cluster(install=False)
    cluster.add(manifests.namespace("power", RESTRICTED))

    def helm(*arguments):
        run("helm", f"--kubeconfig={cluster.kubeconfig}", "--namespace=power", *arguments)

    helm("install", "wattshed", "deploy")
    eventually(lambda: len(cluster.list("Pod", "power")) == 2)
    account = "--as=system:serviceaccount:power:wattshed"
    cluster.kubectl("auth", "can-i", "create", "pods", "--subresource=binding", account)
    cluster.add(manifests.envelope())

    helm("upgrade", "wattshed", "deploy", "--set=replicas=3")
    eventually(lambda: len(cluster.list("Pod", "power")) == 3)

    helm("uninstall", "wattshed")
    assert cluster.list("Deployment", "power") == []
    assert len(cluster.list("PowerEnvelope")) == 1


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
    ],
)
def test_the_operator_may_not(cluster, request_):
    account = f"--as=system:serviceaccount:{OPERATOR_NAMESPACE}:wattshed"
    answer = cluster.kubectl("auth", "can-i", *request_.split(), account, check=False)
    assert answer.stdout.strip() == "no"
