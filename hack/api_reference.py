"""The API's reference page, made from the same schemas as the CRDs."""

import json
from collections.abc import Iterator

from controller.api.crds import KINDS, structural_schema
from controller.kube.resources import GROUP, VERSION, Raw

INTRODUCTION = f"""# API reference

All kinds are in `{GROUP}/{VERSION}` and are cluster-scoped, with names of up to 63 characters.
`kubectl explain` shows the same text. A duration is written like `90s`, `10m`, `1h30m` or `2d`.
`hack/generate.py` writes this page from the models in `controller/api/`.
"""


def reference_page() -> str:
    lines = [INTRODUCTION]
    for kind in KINDS:
        lines.append(f"## {kind.resource.kind}\n")
        for part, model in (("spec", kind.spec), ("status", kind.status)):
            schema = structural_schema(model)
            lines += [f"### {kind.resource.kind} {part}\n", f"{schema['description']}\n"]
            lines += ["| Field | Type | Default | Meaning |", "|---|---|---|---|"]
            lines += [*_rows(schema, ""), ""]
    return "\n".join(lines)


def _rows(schema: Raw, prefix: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", ()) else _default(field)
        rules = field.get("items", field).get("x-kubernetes-validations", ())
        meaning = field["description"] + "".join(f" Rule: {rule['message']}." for rule in rules)
        meaning = meaning.replace("|", "\\|").replace("<", "&lt;")
        yield f"| `{prefix}{name}` | {_type(field)} | {default} | {meaning} |"
        if "items" in field:
            yield from _rows(field["items"], f"{prefix}{name}[].")
        else:
            yield from _rows(field, f"{prefix}{name}.")


def _default(field: Raw) -> str:
    default = field.get("default", {})
    return "" if default == {} else f"`{json.dumps(default).strip(chr(34))}`"


def _type(field: Raw) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        items = field["items"]
        kind = "list" if "properties" in items else f"list of {_type(items)}"
        return f"{kind}{_range(field.get('minItems'), field.get('maxItems'), ' items')}"
    if "additionalProperties" in field:
        return "map"
    if field.get("format") == "date-time":
        return "time"
    if "ms|s|m|h|d" in field.get("pattern", ""):
        return "duration"
    if field.get("exclusiveMinimum"):
        return f"{field['type']}, above {field['minimum']:g}{_range(None, field.get('maximum'))}"
    return f"{field['type']}{_range(field.get('minimum'), field.get('maximum'))}"


def _range(least: float | None, most: float | None, unit: str = "") -> str:
    if most is None:
        return "" if least is None else f", {least:g} or more{unit}"
    return f", up to {most:g}{unit}" if least is None else f", {least:g} to {most:g}{unit}"
