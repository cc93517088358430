"""What bound pods hold against newcomers: ports, volumes, and rules about their neighbours."""

from typing import Self

from policies.model.constraints import Constraints, HostPort, PodTerm, Volume
from policies.model.indexes.tallies import BySelector, Tallies


class Holdings:
    def __init__(self) -> None:
        self.ports: Tallies[HostPort] = Tallies()
        self.port_numbers: Tallies[HostPort] = Tallies()  # whatever their addresses
        self.volumes: Tallies[Volume] = Tallies()
        self.attached: Tallies[str] = Tallies()  # distinct volumes, by driver
        self.sole_claims: Tallies[str] = Tallies()
        self.disks: Tallies[tuple[str, bool]] = Tallies()
        self.terms: Tallies[PodTerm] = Tallies()
        self.anti_affinities: BySelector[PodTerm] = BySelector()
        self.preferences: BySelector[PodTerm] = BySelector()

    def count(self, constraints: Constraints, node: str, step: int) -> None:
        for port in constraints.host_ports:
            self.ports.add(port, node, step)
            self.port_numbers.add(port._replace(address=""), node, step)
        for volume in constraints.volumes:
            users = self.volumes.add(volume, node, step)
            if users == max(step, 0):  # the first has come or the last has gone
                self.attached.add(volume.driver, node, step)
        for claim in constraints.sole_claims:
            self.sole_claims.add(claim, node, step)
        for disk in constraints.sole_disks:
            self.disks.add(disk, node, step)
        for term in constraints.anti_affinity:
            self._count_term(self.anti_affinities, term, node, step)
        for term in constraints.preferred_pods:
            self._count_term(self.preferences, term, node, step)

    def copy(self) -> Self:
        twin = type(self)()
        vars(twin).update({name: index.copy() for name, index in vars(self).items()})
        return twin

    def _count_term(self, filed: BySelector[PodTerm], term: PodTerm, node: str, step: int) -> None:
        self.terms.add(term, node, step)
        if not self.terms[term]:
            filed.remove(term)
        elif term not in filed:
            filed.add(term, term.pods)
