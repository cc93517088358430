"""Whether an operator is at work. Without one, every status and reason is only the last word."""

import time

from pydantic import AwareDatetime

from controller.api.base import Model
from controller.kube.client import Api
from controller.kube.lease import LEASE_NAME, live_leader
from controller.kube.resources import LEASES
from controller.kube.times import epoch_seconds
from wattshed.terminal.wording import when


class Leadership(Model):
    namespace: str
    leader: str | None = None
    renewed_at: AwareDatetime | None = None  # None: there is no Lease

    @property
    def warning(self) -> str | None:
        if self.leader:
            return None
        if self.renewed_at is None:
            return (
                f"No operator has a Lease in {self.namespace}. It is not running, runs in another "
                "namespace (see --operator-namespace), or runs with --no-leader-elect."
            )
        return (
            f"No operator has been leading since {when(self.renewed_at.timestamp())}. "
            "What it last wrote may be out of date, and nothing is placed or woken."
        )


async def find_operator(api: Api, namespace: str) -> Leadership:
    lease = await api.find(LEASES.path(f"{namespace}/{LEASE_NAME}"))
    spec = lease["spec"] if lease else {}
    if not spec.get("renewTime"):
        return Leadership(namespace=namespace)
    leader = spec.get("holderIdentity") or None
    # An old renewal may only mean that this machine's clock is wrong, so watch for the next.
    if abs(time.time() - epoch_seconds(spec["renewTime"])) > spec["leaseDurationSeconds"]:
        leader = await live_leader(api, namespace)
    return Leadership(namespace=namespace, leader=leader, renewed_at=spec["renewTime"])
