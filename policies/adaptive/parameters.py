"""Every number that `adaptive` can be tuned by. All sites run with the same values."""

from dataclasses import dataclass

HOUR = 3600.0


@dataclass(frozen=True)
class Parameters:
    # Time

    # A day of forecast, and half a day more for the jobs that start at its end to run into.
    horizon_seconds: float = 36 * HOUR
    # The first slot, and so a plan's life, as a share of its horizon.
    first_slot: float = 1 / 48
    # Each slot is longer than the last by this share, since less is known of it.
    slot_growth: float = 0.16
    # Services' present use gives way to their usual use over this long.
    service_memory_seconds: float = 8 * HOUR
    # The room that a job of unknown length takes. It is never held for a better price.
    unknown_job_seconds: float = HOUR
    # Plan again early once unplanned jobs are this share of the work.
    news: float = 0.4

    # Prices, as multiples of the usual price of grid energy

    # Of renewable energy, so that a surplus is not wasted for fun.
    green_price: float = 0.02
    # Of putting work off by the whole horizon: of equally cheap times, the earliest wins.
    impatience: float = 0.12
    # Of a late job's energy, or with `precedence: DueDate` of power over the limit. The other of
    # the two costs the square of this, which no saving outweighs.
    breach_price: float = 20.0
    # Slowing or pausing a job must save this share of what its work will cost later.
    least_gain: float = 0.1

    # Doubt

    # Renewable power a day ahead is off by about this share.
    supply_error: float = 0.45
    # The share of a grid limit that is planned on.
    limit_share: float = 0.95
    # The share of its slack that a job does not spend, as many jobs may want a node at once.
    kept_slack: float = 0.1
    # Under strain this share of later grid power is kept free if at all possible, since a burst of
    # jobs or a dull day cannot be made up for.
    power_reserve: float = 0.7
    # Under strain a job that can be slowed or paused keeps this share of its slack, and others all.
    strained_slack: float = 0.4
    # Under strain, from the limit or the peak, putting work off by the whole horizon costs this
    # much on top of `impatience`: power that goes unused now is gone.
    haste: float = 0.5
    # Under a demand charge this share of the peak is kept free a day ahead, and this share of each
    # job's slack. A backlog that meets a burst of jobs raises the peak by far more than working it
    # off early would have, and jobs that run out of slack together must be able to take turns.
    peak_reserve: float = 0.2
    # The share of its slack that a job keeps even where spending it would keep the peak down.
    last_slack: float = 0.02
    # Under strain a node is kept on only with the power for this share of its best load.
    useful_load: float = 0.8
    # A job that has been held for power this long past its last start lets no later job of its
    # size pass. Smaller ones may for longer, in proportion.
    starved_seconds: float = 2 * HOUR

    # Packing

    # The share of a node's cores that can be kept in use, as jobs' phases and services swing.
    full_load: float = 0.95
    # The share of a node's CPU and memory that requests can be packed to.
    packing: float = 0.95
    # Where use is measured, a consenting pod requests this share of its usual use. Otherwise pods
    # that never consent would fill nodes with requests and leave their cores idle.
    request_share: float = 0.5
    # A job may take a node past its ceiling by this share of its own cores, or the mean load would
    # fall well short of it.
    overfill: float = 0.2
    # Room on a node that stays on is worth this share of a core's watts to a later, longer job.
    lasting_room: float = 0.07
    # A node's jobs do not end together, so a node that is woken later spends about this share of
    # a job's run time part empty.
    emptying: float = 0.08
    # A job that could wait may waste this share of its node's idle watts, at the usual price.
    waste: float = 0.3
    # A node is emptied once the plan wants less than this share of it.
    kept_on: float = 0.6

    # Disturbance

    # A job runs for this share of its estimate before each pause, which bounds their number.
    least_run: float = 0.15
    # A pause loses the work since a checkpoint, so none is made for less than this long.
    least_pause_seconds: float = HOUR
    # Each resize is an API write, so a job is slowed by at least this share of its CPU.
    least_resize: float = 0.12


PARAMETERS = Parameters()
