"""The PromQL for each measurement: the admin's own, or a preset for a well-known exporter."""

import re
from string import Template

from controller.api.telemetry import NodeQuery, PresetOrQuery, SiteQuery

# Where exporters and the usual scrape configurations put a node's name, most telling first.
NODE_LABELS = (
    "node_name",
    "Hostname",
    "hostname",
    "exported_instance",
    "instance",
    "node",
    "nodename",
    "kubernetes_node",
)

# The series without a container is the pod's own cgroup, which repeats its containers' sum.
# `max` keeps a kubelet that two jobs scrape, or a restarted container, from counting twice.
POD_CPU = (
    "sum by (namespace, pod) (max by (namespace, pod, container) "
    '(rate(container_cpu_usage_seconds_total{container!="",container!="POD"}[$window])))'
)


def _hwmon(chips: str, *metrics: str) -> str:
    """Sensors of some chips, each by the first of the metrics that it has.

    node_exporter's instance is often an address, so its name is added.
    """
    readings = " or ".join(f"<{metric}>" for metric in metrics)
    chip_names = f"node_hwmon_chip_names{{chip_name=~'{chips}'}}"
    sensors = f"(({readings}) and on (instance, chip) {chip_names})"
    names = "max by (instance, nodename) (node_uname_info)"
    return f"({sensors} * on (instance) group_left (nodename) {names} or on (instance) {sensors})"


# A selector between angle brackets gives only samples that are fresh.
PRESETS = {
    ("podCpu", "CAdvisor"): POD_CPU,
    # A chassis's power supplies add up. Its other readings overlap, as do the chassis that a BMC
    # lists, so the largest is the whole server.
    ("nodeWatts", "Kepler"): (
        "max by ($node) (<kepler_platform_watts{source_type!='PowerSupply'}> or "
        "sum by ($node, chassis_id) (max by ($node, chassis_id, source_id) "
        "(<kepler_platform_watts{source_type='PowerSupply'}>)))"
    ),
    # Its modes, idle and dynamic, add up. Kepler's own estimate is not a measurement.
    ("nodeWatts", "KeplerLegacy"): (
        "sum by ($node) (max by ($node, mode) "
        "(rate(kepler_node_platform_joules_total{source!='trained_power_model'}[$window])))"
    ),
    ("nodeWatts", "IpmiExporter"): "max by ($node) (<ipmi_dcmi_power_consumption_watts>)",
    ("inletCelsius", "IpmiExporter"): (
        "max by ($node) (<ipmi_temperature_celsius"
        "{name=~'(?i).*(inlet|ambient|intake).*',name!~'(?i).*(psu|ps ?[0-9]|p/s|gpu).*'}>)"
    ),
    # Dell names a CPU's sensor plain "Temp". A margin counts down as the CPU heats up.
    ("cpuCelsius", "IpmiExporter"): (
        "max by ($node) (<ipmi_temperature_celsius"
        "{name=~'(?i).*(cpu|proc).*|temp',name!~'(?i).*(vr|dimm|margin|dts|tjmax).*'}>)"
    ),
    ("cpuCelsius", "NodeExporter"): (
        f"max by ($node) {_hwmon('coretemp|k10temp|cpu_thermal', 'node_hwmon_temp_celsius')}"
    ),
    ("gpuCelsius", "Dcgm"): "max by ($node) (<DCGM_FI_DEV_GPU_TEMP>)",
    ("gpuCelsius", "NodeExporter"): f"max by ($node) {_hwmon('amdgpu', 'node_hwmon_temp_celsius')}",
    # A card appears once for each of its MIG slices and for each pod that shares it.
    ("gpuWatts", "Dcgm"): "sum by ($node) (max by ($node, gpu) (<DCGM_FI_DEV_POWER_USAGE>))",
    ("gpuWatts", "NodeExporter"): (
        "sum by ($node) (max by ($node, chip) "
        f"{_hwmon('amdgpu', 'node_hwmon_power_average_watt', 'node_hwmon_power_watt')})"
    ),
}

_SELECTOR = re.compile(r"[a-zA-Z_:][\w:]*(\{[^{}]*\})?")


def node_labels(query: NodeQuery) -> tuple[str, ...]:
    return (query.node_label,) if query.node_label else NODE_LABELS


def promql(measurement: str, query: SiteQuery | PresetOrQuery, max_age: float) -> str:
    def fresh(selector: str) -> str:
        return f"({selector} and time() - timestamp({selector}) < {max_age:g})"

    if isinstance(query, SiteQuery) or query.preset is None:
        text = (query.query or "").strip()
        return fresh(text) if _SELECTOR.fullmatch(text) else text
    labels = node_labels(query) if isinstance(query, NodeQuery) else ()
    preset = re.sub(r"<(.*?)>", lambda match: fresh(match[1]), PRESETS[measurement, query.preset])
    return Template(preset).substitute(node=", ".join(labels), window=f"{max(max_age, 1):.0f}s")
