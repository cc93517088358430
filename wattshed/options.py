"""The flags that several commands share."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import fields, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from controller.errors import UserError

if TYPE_CHECKING:
    from controller.kube.client import Api

T = TypeVar("T")
MAX_SECONDS = 5 * 366 * 86_400

Kubeconfig = Annotated[
    Path | None,
    typer.Option(help="Default: $KUBECONFIG, the pod's service account, or ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
_WHERE = (
    "Where the operator's Lease, Secrets and state are. Default: the pod's own, or wattshed-system."
)
OperatorNamespace = Annotated[
    str | None, typer.Option("--namespace", "--operator-namespace", "-n", help=_WHERE)
]
ObjectiveFlag = Annotated[
    Literal["GridEnergy", "Carbon", "Cost"] | None,
    typer.Option("--objective", help="What to use least of. Default: the scenario's own."),
]
# For a command whose -n is a pod's namespace.
OperatorNamespaceInFull = Annotated[str | None, typer.Option("--operator-namespace", help=_WHERE)]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="For a person, or for a program.")]


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass whose fields are flags, so that commands can share them."""
    own = inspect.signature(command).parameters
    groups = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    flat: list[inspect.Parameter] = []
    for name, each in own.items():
        flat += inspect.signature(each.annotation).parameters.values() if name in groups else [each]

    @wraps(command)
    def grouped(**flags: Any) -> None:
        for name, group in groups.items():
            values = {field.name: flags.pop(field.name) for field in fields(group)}
            flags[name] = own[name].annotation(**values)
        command(**flags)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    grouped.__signature__ = signature  # type: ignore[attr-defined]
    grouped.__annotations__ = {each.name: each.annotation for each in flat}
    return grouped


def seconds_of(flag: str, text: str) -> float:
    from controller.api.base import parse_duration

    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from error
    if seconds > MAX_SECONDS:
        raise UserError(f"{flag}: {text} is more than five years")
    return seconds


def on_cluster(
    kubeconfig: Path | None, context: str | None, work: Callable[["Api"], Awaitable[T]]
) -> T:
    """Connect to the cluster that the flags name, and give what `work` returns."""
    import asyncio

    from controller.kube.client import connect

    async def connected() -> T:
        async with connect(kubeconfig, context) as api:
            return await work(api)

    return asyncio.run(connected())
