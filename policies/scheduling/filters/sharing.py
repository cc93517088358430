"""The filters for what pods cannot share without limit: host ports and volumes."""

from collections.abc import Iterator

import numpy as np

from policies.model.arrays import Mask
from policies.model.cluster import Cluster
from policies.model.constraints import ATTACH_LIMIT, HostPort, Volume
from policies.model.pod import Pod
from policies.scheduling.filters.nodes import Verdict


def verdicts(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    rules, held = pod.constraints, cluster.holdings
    for port in rules.host_ports:
        if held.port_numbers[port._replace(address="")]:
            yield f"with host port {port.port} in use", _port_is_free(port, cluster)
    for claim in rules.sole_claims:
        if held.sole_claims[claim]:
            reason = f"while another pod has its ReadWriteOncePod claim {claim}"
            yield reason, np.zeros(len(cluster.nodes), dtype=bool)
    for disk, read_only in rules.sole_disks:
        users = {**held.disks[disk, False], **({} if read_only else held.disks[disk, True])}
        yield "where another pod has its disk", cluster.by_row(users) == 0
    for driver in dict.fromkeys(volume.driver for volume in rules.volumes):
        if ATTACH_LIMIT + driver in cluster.allocatable:
            wanted = {volume for volume in rules.volumes if volume.driver == driver}
            yield f"at their limit of {driver} volumes", _can_attach(driver, wanted, cluster)


def _port_is_free(port: HostPort, cluster: Cluster) -> Mask:
    held = cluster.holdings
    if port.address:
        users = {**held.ports[port], **held.ports[port._replace(address="")]}
        return np.equal(cluster.by_row(users), 0)
    return np.equal(cluster.by_row(held.port_numbers[port]), 0)


def _can_attach(driver: str, wanted: set[Volume], cluster: Cluster) -> Mask:
    """A limit of zero stands for none."""
    held, limit = cluster.holdings, cluster.allocatable[ATTACH_LIMIT + driver]
    new = np.zeros(len(cluster.nodes))
    for volume in wanted:
        new += cluster.by_row(held.volumes[volume]) == 0
    fits: Mask = (limit == 0) | (new == 0) | (cluster.by_row(held.attached[driver]) + new <= limit)
    return fits
