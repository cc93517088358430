"""CustomResourceDefinitions, made from the models."""

from dataclasses import dataclass

from controller.api import profile, status, workload_policy
from controller.api.base import Model
from controller.api.envelope import PowerEnvelopeSpec
from controller.kube.resources import (
    ENVELOPES,
    GROUP,
    PROFILES,
    VERSION,
    WORKLOAD_POLICIES,
    Raw,
    Resource,
)

AGE = ("Age", "date", ".metadata.creationTimestamp")
# A name becomes part of other objects' names and labels.
NAME_SCHEMA = {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}}
KNOWN_FORMATS = ("date-time", "uri")


@dataclass(frozen=True)
class CustomResource:
    resource: Resource
    short_name: str
    spec: type[Model]
    status: type[Model]
    columns: tuple[tuple[str, str, str], ...]


KINDS = (
    CustomResource(
        ENVELOPES, "penv", PowerEnvelopeSpec, status.PowerEnvelopeStatus, status.COLUMNS
    ),
    CustomResource(
        PROFILES,
        "npp",
        profile.NodePowerProfileSpec,
        profile.NodePowerProfileStatus,
        profile.COLUMNS,
    ),
    CustomResource(
        WORKLOAD_POLICIES,
        "wlp",
        workload_policy.WorkloadPolicySpec,
        workload_policy.WorkloadPolicyStatus,
        workload_policy.COLUMNS,
    ),
)


def definitions() -> list[Raw]:
    return [_definition(kind) for kind in KINDS]


def structural_schema(model: type[Model]) -> Raw:
    """A model's JSON Schema in the dialect that Kubernetes takes: no references and no nulls."""
    schema = model.model_json_schema(mode="serialization")
    return _structural(schema, schema.pop("$defs", {}))


def _definition(kind: CustomResource) -> Raw:
    resource, spec = kind.resource, structural_schema(kind.spec)
    schema: Raw = {
        "type": "object",
        "description": spec["description"],
        "properties": {
            "metadata": NAME_SCHEMA,
            "spec": spec,
            "status": structural_schema(kind.status),
        },
    }
    if "required" in spec:
        schema["required"] = ["spec"]
    else:
        spec["default"] = {}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": name, "type": form, "jsonPath": path}
            for name, form, path in (*kind.columns, AGE)
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": resource.kind,
        "plural": resource.plural,
        "singular": resource.kind.lower(),
        "shortNames": [kind.short_name],
        "categories": ["wattshed"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Cluster", "names": names, "versions": [version]},
    }


def _structural(schema: Raw, shared: Raw) -> Raw:
    schema = _inlined(schema, shared)
    schema.pop("title", None)
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    if schema.get("format") not in KNOWN_FORMATS:
        schema.pop("format", None)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    for bound in ("Minimum", "Maximum"):
        if f"exclusive{bound}" in schema:
            schema[bound.lower()] = schema[f"exclusive{bound}"]
            schema[f"exclusive{bound}"] = True
    if "properties" in schema:
        schema.pop("additionalProperties", None)
        fields = schema["properties"].items()
        schema["properties"] = {name: _structural(field, shared) for name, field in fields}
    for part in ("items", "additionalProperties"):
        if part in schema:
            schema[part] = _structural(schema[part], shared)
    return _with_useful_default(schema)


def _inlined(schema: Raw, shared: Raw) -> Raw:
    schema = dict(schema)
    if "anyOf" in schema:
        (only,) = (option for option in schema.pop("anyOf") if option.get("type") != "null")
        return _inlined({**only, **schema}, shared)
    if "$ref" in schema:
        return _inlined({**shared[schema.pop("$ref").rpartition("/")[2]], **schema}, shared)
    return schema


def _with_useful_default(schema: Raw) -> Raw:
    """Empty defaults would only clutter stored objects. The server fills in an object's fields."""
    default = schema.pop("default", None)
    if isinstance(default, dict) and "properties" in schema and "required" not in schema:
        if any("default" in field for field in schema["properties"].values()):
            schema["default"] = {}
    elif default not in (None, "", [], {}):
        schema["default"] = default
    return schema
