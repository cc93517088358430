"""What every node holds and draws in every slot. A slot holds the peak of what is in it."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from policies.model.arrays import Floats, Ints, Mask
from policies.model.cluster import CPU
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.timetable.demand import Demand
from policies.published.rostirolla.timetable.fleet import Fleet
from policies.published.rostirolla.timetable.slots import (
    INSTANT,
    distinct,
    edges_of,
    slot_budget,
    slots_at,
    slots_between,
    widths,
)
from policies.published.rostirolla.timetable.supply import Supply
from policies.scheduling.filters.fit import ROUNDING

WATT_ROUNDING = 1e-3
# The layers of `Timetable.cells`. One for the free amount of each further resource follows them.
HELD, USED, TENANTS, DEVICE_WATTS, WATTS, FIRST_RESOURCE = range(6)


@dataclass(frozen=True, slots=True)
class Booking:
    pod: Pod
    row: int
    start: float
    demand: Demand
    slowed_from: Demand | None = None  # what it would take if nothing were short

    @property
    def end(self) -> float:
        return self.start + self.demand.seconds


class Timetable:
    """`cells` is by layer, node and slot. `draw` is by site and slot, with PUE.

    There is one site, unless `repeated` has laid alternatives side by side.
    """

    def __init__(self, snapshot: Snapshot, edges: Floats) -> None:
        self.fleet = fleet = Fleet.of(snapshot)
        self.edges, self.pue = edges, snapshot.envelope.pue
        self.supply = Supply.ahead(snapshot, edges)
        self.site_size = len(fleet.nodes)
        self.rows = {node.name: row for row, node in enumerate(fleet.nodes)}
        allocatable = snapshot.cluster.allocatable
        names = [name for name in allocatable if name != CPU]
        self.layers = {name: FIRST_RESOURCE + index for index, name in enumerate(names)}
        self.cells = np.zeros((FIRST_RESOURCE + len(names), self.site_size, len(edges) - 1))
        for name, layer in self.layers.items():
            self.cells[layer] = allocatable[name][fleet.cluster_rows, None]
        self.cells[TENANTS] = fleet.always_on[:, None]
        for row, node in enumerate(fleet.nodes):
            for device in node.profile.devices:
                units = node.extended.get(device.resource, 0.0)
                self.cells[DEVICE_WATTS, row] += units * device.idle_watts
        wakeable = np.sort((fleet.idle_watts - fleet.off_watts)[~fleet.always_on])
        self._spare_node_watts = float(wakeable[: snapshot.envelope.node_power.spare].sum())
        self._allowed: Floats | None = None
        self.ever_booked = np.zeros(self.site_size, dtype=bool)
        self.recount()

    @property
    def draw_watts(self) -> Floats:
        watts: Floats = self.draw[0]
        return watts

    @property
    def joules(self) -> Floats:
        """By site."""
        return self.draw @ widths(self.edges)

    @property
    def allowed_watts(self) -> Floats:
        if self._allowed is None:
            self._allowed = self.supply.allowed(self.draw_watts, self.edges)
        return self._allowed

    @property
    def excess_watts(self) -> Floats:
        return np.maximum(self.draw_watts - self.allowed_watts, 0.0)

    def spare_watts(self, rows: Ints, slots: slice) -> Floats:
        """What each of `rows` may draw on top, before PUE."""
        spare = self.allowed_watts[slots] - self.draw[rows // self.site_size, slots]
        watts: Floats = np.maximum(spare, 0.0) / self.pue + WATT_ROUNDING
        return watts

    def has_room(self, demand: Demand, rows: Ints, slots: slice) -> Mask:
        """Where there is enough of everything but CPU."""
        room = np.ones((len(rows), slots.stop - slots.start), dtype=bool)
        for name, amount in demand.others.items():
            if name in self.layers:
                room &= (
                    self.cells[self.layers[name], rows, slots] >= amount * (1 - 1e-12) - ROUNDING
                )
            elif amount:
                room[:] = False
        return room

    def free_cores(self, rows: Ints, slots: slice) -> Floats:
        free: Floats = self.fleet.cpu[rows, None] - self.cells[HELD, rows, slots] + ROUNDING
        return free

    def added_watts(self, demand: Demand, rows: Ints, slots: slice, cores: Floats) -> Floats:
        """What the nodes would draw on top with `cores` more in use, waking included."""
        watts = self.fleet.watts_on(rows, self.cells[USED, rows, slots] + cores)
        watts += self.cells[DEVICE_WATTS, rows, slots] - self.cells[WATTS, rows, slots]
        return watts + self.device_watts(demand, rows)[:, None] if len(demand.others) > 2 else watts

    def device_watts(self, demand: Demand, rows: Ints) -> Floats:
        watts = np.zeros(len(rows))
        if len(demand.others) > 2:
            for index, row in enumerate(rows.tolist()):
                for device in self.fleet.nodes[row].profile.devices:
                    step = device.busy_watts - device.idle_watts
                    watts[index] += demand.others.get(device.resource, 0.0) * step
        return watts

    def try_book(self, booking: Booking, within_envelope: bool = True) -> bool:
        """Book it, unless it exceeds its node, or takes the draw further over the envelope."""
        if booking.start < self.fleet.ready_at[booking.row] - INSTANT:
            return False
        rows = np.array([booking.row])
        slots, held, _ = booking.demand.in_slots(booking.start, self.edges)
        fits = self.has_room(booking.demand, rows, slots) & (held <= self.free_cores(rows, slots))
        if not fits.all():
            return False
        if not (within_envelope and self.supply.limited):
            self.book(booking)
            return True
        most = np.maximum(self.draw_watts - self.allowed_watts, 0.0) + 2 * WATT_ROUNDING * self.pue
        self.book(booking)
        if (self.draw_watts - self.allowed_watts > most).any():
            self.cancel(booking)
            return False
        return True

    def book(self, booking: Booking) -> None:
        self.raise_watts(np.array([booking.row]), self.enter(booking))

    def cancel(self, booking: Booking) -> None:
        self.enter(booking, -1)
        rows, slots = np.array([booking.row]), slice(0, len(self.edges) - 1)
        self._set_watts(rows, slots, self._watts(rows, slots))

    def enter(self, booking: Booking, sign: int = 1) -> slice:
        """Count a booking's resources. Watts are out of date until `recount`."""
        demand, cells = booking.demand, self.cells[:, booking.row]
        slots, held, used = demand.in_slots(booking.start, self.edges)
        self.ever_booked[booking.row] |= not booking.pod.daemon
        cells[HELD, slots] += sign * held
        cells[USED, slots] += sign * used
        cells[TENANTS, slots] += sign * (not booking.pod.daemon)
        for name, amount in demand.others.items():
            if name in self.layers:
                cells[self.layers[name], slots] -= sign * amount
        if len(demand.others) > 2:
            cells[DEVICE_WATTS, slots] += sign * self.device_watts(demand, np.array([booking.row]))
        return slots

    def recount(self) -> None:
        rows = np.arange(self.site_size)
        self.cells[WATTS] = self._watts(rows, slice(0, len(self.edges) - 1))
        self.draw: Floats = (
            self.cells[WATTS].sum(axis=0)[None] + self._spare_node_watts
        ) * self.pue
        self._allowed = None

    def raise_watts(self, rows: Ints, slots: slice) -> None:
        """Bring watts up to date after load was added there. The rows are of different sites."""
        fleet, edges = self.fleet, self.edges
        boots = edges[slots.start] - fleet.longest_boot
        slots = slots_between(edges, boots, edges[slots.stop] + fleet.longest_shutdown)
        watts = self._watts(rows, slots)
        # Switching for runs outside these slots is not seen from here, and still stands.
        off = self.cells[TENANTS, rows, slots] < 0.5
        self._set_watts(rows, slots, np.maximum(watts, self.cells[WATTS, rows, slots] * off))

    def split(self, times: Floats) -> None:
        """Add edges, if the budget allows. Both halves of a slot keep what it held."""
        edges = self.edges
        times = times[(times > edges[0] + INSTANT) & (times < edges[-1] - INSTANT)]
        times = times[times - edges[slots_at(edges, times)] > INSTANT]
        room = slot_budget(self.site_size) - len(edges)
        if len(times) and room > 0:
            self._recut(np.sort(np.concatenate([edges, distinct(times)[:room]])))

    def from_now(self, snapshot: Snapshot) -> Self:
        """A copy without the past."""
        twin = copy.copy(self)
        twin.fleet, twin.ever_booked = self.fleet.as_of(snapshot), self.ever_booked.copy()
        twin._recut(np.append(snapshot.now, self.edges[self.edges > snapshot.now + INSTANT]))
        if self.supply.battery is not None:
            charge = Supply.ahead(snapshot, twin.edges[:2]).spendable_wh
            twin.supply = replace(twin.supply, spendable_wh=charge)
        return twin

    def repeated(self, rows: Ints, slots: slice, times: int) -> Self:
        """Independent copies of some nodes and slots, each with the power that is left here."""
        twin = copy.copy(self)
        twin.fleet, twin.site_size = self.fleet.taking(np.tile(rows, times)), len(rows)
        twin.edges = edges_of(self.edges, slots)
        twin.cells = np.tile(self.cells[:, rows, slots], (1, times, 1))
        twin.draw = np.tile(self.draw[:, slots], (times, 1))
        twin.supply = replace(self.supply.taking(slots), battery=None)
        twin._allowed = self.allowed_watts[slots]
        return twin

    def book_in_each(self, demand: Demand, rows: Ints, starts: Floats) -> None:
        """Book one job once in each of several sites."""
        slots = slots_between(self.edges, starts.min(), starts.max() + demand.seconds)
        edges, bounds = edges_of(self.edges, slots), (starts + demand.offsets[:, None])[..., None]
        # By phase, row and slot.
        touches = (bounds[:-1] + INSTANT < edges[1:]) & (bounds[1:] - INSTANT > edges[:-1])
        present = touches.any(axis=0)
        cells = self.cells[:, rows, slots]
        cells[HELD] += (touches * demand.held[:, None, None]).max(axis=0)
        cells[USED] += (touches * demand.used[:, None, None]).max(axis=0)
        cells[TENANTS] += present
        cells[DEVICE_WATTS] += present * self.device_watts(demand, rows)[:, None]
        for name in demand.others.keys() & self.layers.keys():
            cells[self.layers[name]] -= present * demand.others[name]
        self.cells[:, rows, slots] = cells
        self.raise_watts(rows, slots)

    def _recut(self, edges: Floats) -> None:
        slots = slots_at(self.edges, edges[:-1])
        self.cells, self.draw = self.cells.take(slots, axis=2), self.draw.take(slots, axis=1)
        self.edges, self.supply, self._allowed = edges, self.supply.taking(slots), None

    def _set_watts(self, rows: Ints, slots: slice, watts: Floats) -> None:
        change = watts - self.cells[WATTS, rows, slots]
        self.cells[WATTS, rows, slots] = watts
        self.draw[rows // self.site_size, slots] += change * self.pue
        if self.supply.battery is not None:
            self._allowed = None

    def _watts(self, rows: Ints, slots: slice) -> Floats:
        """A node is on while it has tenants. It boots before that and shuts down after."""
        fleet = self.fleet
        on = self.cells[TENANTS, rows, slots] > 0.5
        watts = fleet.watts_on(rows, self.cells[USED, rows, slots])
        watts += self.cells[DEVICE_WATTS, rows, slots]
        if on.all():
            return watts
        opens, closes = self.edges[slots], self.edges[slots.start + 1 : slots.stop + 1]
        next_on = np.minimum.accumulate(np.where(on, opens, np.inf)[:, ::-1], axis=1)[:, ::-1]
        last_on = np.maximum.accumulate(np.where(on, closes, -np.inf), axis=1)
        booting = next_on - closes < fleet.boot_seconds[rows, None] - INSTANT
        stopping = opens - last_on < fleet.shutdown_seconds[rows, None] - INSTANT
        switching = np.maximum(
            booting * fleet.boot_watts[rows, None], stopping * fleet.shutdown_watts[rows, None]
        )
        return np.where(on, watts, np.maximum(switching, fleet.off_watts[rows, None]))
