"""Every YAML example, in examples/ and in the docs, is one that the API server accepts."""

import re

import pytest
import yaml

from controller.cache.pod.annotations import PREFIX, read_annotations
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
            assert "spec" not in document, "a part of an object cannot be checked; show it whole"
            continue  # a scenario or Helm values
        assert "apiVersion" in document, "an example with a kind must be a whole object"
        if not document["apiVersion"].startswith(OTHER_TOOLS):
            namespace = document["metadata"].get("namespace", "default")
            path = shared_cluster.path(document["kind"], namespace=namespace)
            shared_cluster.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", document)


def declarations(tree):
    """The wattshed.dev annotations of each Job, pod or pod template, however deep it lies."""
    if isinstance(tree, dict):
        if "containers" in tree.get("spec", {}) or tree.get("kind") in ("Job", "CronJob"):
            annotations = tree.get("metadata", {}).get("annotations", {})
            yield {key: text for key, text in annotations.items() if key.startswith(PREFIX)}
        for branch in tree.values():
            yield from declarations(branch)


def test_the_operator_understands_every_annotation_in_the_examples():
    documents = [each for param in examples() for each in yaml.safe_load_all(*param.values)]
    read = [read_annotations(each) for document in documents for each in declarations(document)]

    assert any(each.due for each in read)
    assert [fault for each in read for fault in (*each.malformed, *each.misspelt)] == []
