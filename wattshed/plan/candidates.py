"""Candidate envelopes, from the files that `kubectl apply` would take."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from controller.api.base import first_problem
from controller.api.envelope import PowerEnvelopeSpec
from controller.errors import UserError
from controller.files import MIB, Limits, listed, name_of, read_bytes, refuse_yaml_bombs
from controller.kube.resources import ENVELOPES
from controller.scheduler.sites.forecasts import Forecasts

LIMITS = Limits(4 * MIB)  # the API server stores no envelope of even half this size
MAX_CANDIDATES = 20


@dataclass(frozen=True)
class Candidate:
    label: str
    name: str
    spec: PowerEnvelopeSpec
    in_force: bool = False


def read_candidates(paths: Sequence[Path]) -> list[Candidate]:
    found = [candidate for path in paths for candidate in _in_file(path)]
    if len(found) > MAX_CANDIDATES:
        raise UserError(f"{len(found)} candidates are more than the limit of {MAX_CANDIDATES}")
    labels, seen = Counter(each.label for each in found), Counter[str]()
    for index, each in enumerate(found):
        if labels[each.label] > 1:
            seen[each.label] += 1
            found[index] = replace(each, label=f"{each.label} #{seen[each.label]}")
    return found


def _in_file(path: Path) -> list[Candidate]:
    label, content = name_of(path), read_bytes(path, LIMITS)
    try:
        refuse_yaml_bombs(content)
        documents = list(yaml.load_all(content, yaml.CSafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{label}: is not YAML: {' '.join(str(error).split())}") from None
    found = [_candidate(label, raw) for raw in _envelopes(documents)]
    if not found:
        kinds = sorted({str(each.get("kind")) for each in documents if isinstance(each, dict)})
        only = f", only {listed(kinds)}" if kinds else ""
        raise UserError(f"{label}: holds no object of kind {ENVELOPES.kind}{only}")
    return found


def _envelopes(documents: list[Any]) -> Iterator[dict[str, Any]]:
    """Other kinds may share the file, and `kubectl get -o yaml` wraps several in a List."""
    for document in documents:
        items = document.get("items") if isinstance(document, dict) else None
        for raw in items if isinstance(items, list) else [document]:
            if isinstance(raw, dict) and raw.get("kind") == ENVELOPES.kind:
                yield raw


def _candidate(label: str, raw: dict[str, Any]) -> Candidate:
    if unknown := raw.keys() - {"apiVersion", "kind", "metadata", "spec", "status"}:
        raise UserError(f"{label}: {min(map(str, unknown))} is unknown here; is it meant for spec?")
    try:
        spec = PowerEnvelopeSpec.model_validate(raw.get("spec") or {}, by_name=False)
    except ValidationError as error:
        raise UserError(f"{label}: spec.{first_problem(error)}") from None
    forecasts = Forecasts()
    forecasts.adopt(spec)
    for each in (forecasts.renewable, forecasts.carbon, forecasts.price):
        if each.problem:
            raise UserError(f"{label}: spec.{each.field}: {each.problem}")
    metadata = raw.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return Candidate(label, str(name or "candidate"), spec)
