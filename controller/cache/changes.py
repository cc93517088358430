"""How the view tells the loop that there is something to look at."""

import asyncio
from dataclasses import dataclass, field


@dataclass
class Changes:
    count: int = 0  # rises with every change that a policy could see
    pods: set[str] = field(default_factory=set)  # began or ceased to wait, or changed meanwhile
    urgent: asyncio.Event = field(default_factory=asyncio.Event)  # a pod might be placed now

    def hurry(self) -> None:
        self.count += 1
        self.urgent.set()

    def take_pods(self) -> set[str]:
        pods, self.pods = self.pods, set()
        return pods
