"""Every YAML example, in examples/ and in the docs, is one that the API server accepts."""

import re

import pytest
import yaml

from tests.support.cluster import ROOT

# Not the API server's to judge.
OTHER_TOOLS = ("kustomize.config.k8s.io/", "kind.x-k8s.io/", "monitoring.coreos.com/")
FENCED = re.compile(r"^( *)```ya?ml\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def examples():
    for path in sorted([*ROOT.glob("examples/**/*.yaml"), ROOT / "hack/kind/profile.yaml"]):
        yield pytest.param(path.read_text(), id=str(path.relative_to(ROOT)))
    for path in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")]):
        for number, (_, block) in enumerate(FENCED.findall(path.read_text()), 1):
            yield pytest.param(block, id=f"{path.relative_to(ROOT)}#{number}")


@pytest.mark.parametrize("text", list(examples()))
def test_the_api_server_accepts_the_example(shared_cluster, text):
    for document in filter(None, yaml.safe_load_all(text)):
        if "kind" not in document:
            continue  # a scenario, Helm values or a part of an object: it only has to parse
        assert "apiVersion" in document, "an example with a kind must be a whole object"
        if not document["apiVersion"].startswith(OTHER_TOOLS):
            namespace = document["metadata"].get("namespace", "default")
            path = shared_cluster.path(document["kind"], namespace=namespace)
            shared_cluster.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", document)
