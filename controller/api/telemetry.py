"""Where an envelope's measurements come from."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from controller.api.base import Duration, Model, SecretRef

# No user name or password, which belong in a Secret, and nothing that could cut off the path
# that Wattshed appends.
BaseUrl = Annotated[str, Field(pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$", max_length=512)]
PromQL = Annotated[str, Field(min_length=1, max_length=4096)]


class SiteQuery(Model):
    """One figure for the whole site."""

    query: PromQL
    """PromQL that gives exactly one series."""


class PresetOrQuery(Model):
    cel_rules: ClassVar = {"has(self.preset) != has(self.query)": "give a preset or a query"}

    preset: str | None = None
    query: PromQL | None = None
    """PromQL of your own, in place of a preset."""

    @model_validator(mode="after")
    def _one_of_the_two(self) -> Self:
        if (self.preset is None) == (self.query is None):
            raise ValueError("give a preset or a query")
        return self


class PodQuery(PresetOrQuery):
    """One series for each pod, with the labels namespace and pod."""

    preset: Literal["CAdvisor"] | None = None
    """The exporter whose metrics to use."""


class NodeQuery(PresetOrQuery):
    node_label: str | None = Field(
        default=None, pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$", max_length=128
    )
    """The label that holds the node's name. By default the usual ones are tried."""


class NodeWattsQuery(NodeQuery):
    """One series for each node."""

    preset: Literal["Kepler", "KeplerLegacy", "IpmiExporter"] | None = None
    """The exporter whose metrics to use. KeplerLegacy is for Kepler before 0.10."""


class InletQuery(NodeQuery):
    """One series for each node."""

    preset: Literal["IpmiExporter"] | None = None
    """The exporter whose metrics to use."""


class CpuCelsiusQuery(NodeQuery):
    """One series for each node."""

    preset: Literal["NodeExporter", "IpmiExporter"] | None = None
    """The exporter whose metrics to use."""


class GpuQuery(NodeQuery):
    """One series for each node."""

    preset: Literal["Dcgm", "NodeExporter"] | None = None
    """The exporter whose metrics to use: Dcgm for NVIDIA, NodeExporter for AMD."""


class PrometheusSpec(Model):
    """A Prometheus server, or another with its query API. Each query is optional."""

    url: BaseUrl
    """The server's address, without /api/v1."""
    secret_ref: SecretRef | None = None
    """A Secret with a bearer `token` or a `ca.crt`, and with this url under `sendTo`."""
    interval: Duration = 30
    """How often pods and nodes are queried. Renewable power and battery are queried every 2 s."""
    max_age: Duration = 120
    """Older samples are not used. Set it to several scrape intervals."""
    pod_cpu: PodQuery | None = None
    """Cores in use by each pod. Its history also starts off the learned models."""
    node_watts: NodeWattsQuery | None = None
    """Each node's whole draw, which replaces the figure from its profile."""
    renewable_watts: SiteQuery | None = None
    """Renewable power right now, which replaces the forecast for the present."""
    battery_watt_hours: SiteQuery | None = None
    """The battery's charge, including its reserve."""
    inlet_celsius: InletQuery | None = None
    """The temperature of the air that enters each node."""
    cpu_celsius: CpuCelsiusQuery | None = None
    """The temperature of each node's hottest CPU."""
    gpu_celsius: GpuQuery | None = None
    """The temperature of each node's hottest GPU."""
    gpu_watts: GpuQuery | None = None
    """The draw of each node's GPUs together."""


class TelemetrySpec(Model):
    """Measurements. What is not measured is taken from requests, profiles and the forecast."""

    metrics_api: bool = True
    """Read pods' CPU use from the metrics.k8s.io API, if the cluster has it."""
    prometheus: PrometheusSpec | None = None
    """Queries for pod use, watts, battery charge and temperatures."""
