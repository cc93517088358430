"""An explanation, as `-o json` prints it and as a terminal shows it."""

import shlex
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from rich.text import Text

from controller.kube.client import Api
from controller.kube.events import WHY_ANNOTATION
from controller.kube.resources import EVENTS, Raw
from wattshed.inspection.objects import if_allowed
from wattshed.terminal.printer import NOTICE, QUIET, Terminal, plain
from wattshed.terminal.wording import relative, when

MOST_EVENTS = 6


class Event(BaseModel):
    time: AwareDatetime
    reason: str
    message: str
    warning: bool
    why: str = Field("", exclude=True)  # the name of a `Why`, which is no stable interface


class Remedy(BaseModel):
    text: str
    command: str | None = None


class Explanation(BaseModel):
    """`state` and `until` are for programs. The rest is prose, and may be reworded."""

    model_config = ConfigDict(extra="forbid")

    kind: str
    name: str
    namespace: str | None = None
    envelope: str | None = None
    state: str = ""
    summary: str = ""  # completes "pod/NAME ..."
    why: list[str] = []
    until: AwareDatetime | None = None
    outlook: str | None = None  # what ends the state; it follows `until` if there is one
    facts: dict[str, str] = {}
    warnings: list[str] = []
    remedies: list[Remedy] = []
    events: list[Event] = []

    def finds(self, state: str, summary: str, *why: str) -> None:
        self.state, self.summary, self.why = state, summary, list(why)

    def lasts(self, outlook: str, until: float | None = None) -> None:
        self.outlook = outlook
        self.until = None if until is None else datetime.fromtimestamp(round(until), UTC)

    def advise(self, text: str, command: str | None = None) -> None:
        self.remedies.append(Remedy(text=text, command=command))


@dataclass(frozen=True)
class Commands:
    """Commands to copy. They repeat the caller's flags, so that they reach the same cluster."""

    flags: list[str] = field(default_factory=list)

    def kubectl(self, *words: str) -> str:
        return shlex.join(["kubectl", *self.flags, *words])

    def wattshed(self, *words: str) -> str:
        return shlex.join(["wattshed", *words, *self.flags])

    def patch_envelope(self, name: str, spec: str) -> str:
        return self.kubectl(
            "patch", "powerenvelope", name, "--type=merge", "-p", f'{{"spec":{spec}}}'
        )


async def events_of(api: Api, kind: str, raw: Raw) -> list[Event]:
    """Wattshed's own, oldest first."""
    metadata = raw["metadata"]
    selector = f"involvedObject.kind={kind},involvedObject.name={metadata['name']},source=wattshed"
    path = EVENTS.path(f"{metadata.get('namespace', 'default')}/")
    found = await if_allowed(api.items(path, {"fieldSelector": selector}), [])
    found.sort(key=lambda each: (each.get("lastTimestamp") or "", each["metadata"]["name"]))
    return [
        Event(
            time=each["lastTimestamp"],
            reason=each.get("reason", ""),
            message=each.get("message", ""),
            warning=each.get("type") == "Warning",
            why=(each["metadata"].get("annotations") or {}).get(WHY_ANNOTATION, ""),
        )
        for each in found
        # An earlier pod of the same name has its own events. A node's may name it as their uid.
        if each["involvedObject"].get("uid") in (metadata["uid"], metadata["name"])
        and each.get("lastTimestamp")
    ]


def print_explanation(explanation: Explanation) -> None:
    terminal, told = Terminal(), explanation
    where = f" in {told.namespace}" if told.namespace else ""
    terminal.say(f"{told.kind.lower()}/{told.name}{where} {told.summary}", "bold")
    rows = [("" if index else "Why", text) for index, text in enumerate(told.why)]
    if told.outlook:
        moment = f"{when(told.until.timestamp())}, " if told.until else ""
        rows.append(("Until", moment + told.outlook))
    if rows and told.facts:
        rows.append(("", ""))
    rows += told.facts.items()
    terminal.say()
    terminal.columns((Text(label, QUIET), text) for label, text in rows)
    if told.warnings:
        terminal.heading("Warnings")
    for warning in told.warnings:
        terminal.say(warning, NOTICE, indent=2)
    if told.remedies:
        terminal.heading("What would change that")
    for remedy in told.remedies:
        terminal.columns([("-", remedy.text)])
        if remedy.command:
            terminal.verbatim(remedy.command, "cyan", indent=7)
    if told.events:
        terminal.heading("Recent events")
        terminal.columns(
            (
                Text(relative(each.time.timestamp()), QUIET),
                plain(each.reason, NOTICE if each.warning else ""),
                each.message,
            )
            for each in told.events[-MOST_EVENTS:]
        )
