"""Prometheus's query API, reduced to labelled finite numbers."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from controller.outbound import Access, RemoteError, Request, bearer, send

QUERY_SECONDS = 10.0
RANGE_SECONDS = 60.0
# One series for each of 150,000 pods takes about 18 MiB.
MAX_REPLY_MIB = 32

Labels = Mapping[str, str]
Sample = tuple[Labels, float]
Track = tuple[Labels, list[tuple[float, float]]]


@dataclass(frozen=True)
class Prometheus:
    url: str
    access: Access = field(default_factory=Access)

    async def query(self, promql: str, max_age: float) -> list[Sample]:
        """The present values. Servers before 2.43 ignore `max_age` and look back five minutes."""
        params = {"query": promql, "lookback_delta": f"{max_age:.3f}"}
        data = await self._get("query", params, QUERY_SECONDS)
        with _expected_shape():
            if data["resultType"] == "scalar":
                samples: list[Sample] = [({}, float(data["result"][1]))]
            elif data["resultType"] == "vector":
                samples = [(_labels(each), float(each["value"][1])) for each in data["result"]]
            else:
                raise RemoteError("the query must give an instant vector or a scalar")
        return [(labels, value) for labels, value in samples if math.isfinite(value)]

    async def query_range(self, promql: str, start: float, end: float, step: float) -> list[Track]:
        """Each series' times and values from `start` to `end`, both included; gaps are absent."""
        params = {"query": promql, "start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step}"}
        data = await self._get("query_range", params, RANGE_SECONDS)
        tracks: list[Track] = []
        with _expected_shape():
            for series in data["result"]:
                points = ((float(time), float(value)) for time, value in series["values"])
                tracks.append((_labels(series), [p for p in points if all(map(math.isfinite, p))]))
        return tracks

    async def _get(self, endpoint: str, params: dict[str, str], seconds: float) -> Any:
        headers = bearer(self.access.token)
        request = Request(f"{self.url.rstrip('/')}/api/v1/{endpoint}", params, headers)
        reply = await send(request, self.access.tls, seconds, MAX_REPLY_MIB)
        match reply.document:
            case {"status": "success", "data": data}:
                return data
            case {"status": "error", "errorType": "bad_data" | "execution", "error": str(error)}:
                raise RemoteError(f"Prometheus refused the query: {' '.join(error.split())[:200]}")
        raise RemoteError(f"the server answered HTTP {reply.status} without a query result")


def _labels(series: Any) -> Labels:
    return {name: str(value) for name, value in series["metric"].items()}


@contextmanager
def _expected_shape() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise RemoteError("the reply is not a Prometheus query result") from error
