"""Selection, crossover and mutation."""

import numpy as np

from policies.model.arrays import Floats, Ints
from policies.published.rostirolla.genetic.decoding import Decoder, Schedules

POPULATION = 48
CROSSOVER, MUTATION, SWAP = 0.9, 0.3, 0.4
# The search ends after this many generations that bring nothing better.
PATIENCE = 4


def evolve(
    decode: Decoder, alpha: float, generations: int, random: np.random.Generator
) -> tuple[Ints, Floats, int]:
    """The fittest genes, their starts, and the number of generations that it took."""
    genes = np.tile(decode.present_genes, (POPULATION, 1))
    for individual in range(1, POPULATION):
        for _ in range(1 + individual % 3):
            _mutate(genes[individual], decode, random)
    generation = stalled = 0
    while True:
        schedules = decode(genes)
        costs = unfitness(schedules, alpha)
        best = int(costs.argmin())  # of equals, the one that was best before
        generation, stalled = generation + 1, stalled + 1 if best == 0 else 0
        solved = alpha == 1 and not schedules.late[best].any()
        if solved or generation >= generations or stalled >= PATIENCE:
            return genes[best], schedules.starts[best], generation
        genes = np.vstack([genes[best], _children(genes, costs, decode, random)])


def unfitness(schedules: Schedules, alpha: float) -> Floats:
    """Late jobs and energy, each scaled to the range that it has in the population.

    Leaving a job out saves energy, so any schedule that does ranks below all that do not.
    """
    left_out = np.isinf(schedules.starts).sum(axis=1)
    fullest = left_out == left_out.min()

    def scaled(amounts: Floats) -> Floats:
        least, spread = amounts[fullest].min(), np.ptp(amounts[fullest])
        shares: Floats = ((amounts - least) / (spread or 1.0)).clip(0, 1)
        return shares

    late, joules = scaled(schedules.late.sum(axis=1)), scaled(schedules.joules.round())
    costs: Floats = alpha * late + (1 - alpha) * joules + 2 * left_out
    return costs


def _children(genes: Ints, costs: Floats, decode: Decoder, random: np.random.Generator) -> Ints:
    size, length = len(genes) - 1, genes.shape[1]
    one, other = random.integers(len(genes), size=(2, 2, size))
    mothers, fathers = genes[np.where(costs[one] <= costs[other], one, other)]
    cuts = np.sort(random.integers(length + 1, size=(2, size, 1)), axis=0)
    crossed = (cuts[0] <= np.arange(length)) & (np.arange(length) < cuts[1])
    children: Ints = np.where(crossed & (random.random((size, 1)) < CROSSOVER), fathers, mothers)
    seen = set()
    for child, chance in zip(children, random.random(size).tolist(), strict=True):
        # A twin would be decoded for nothing.
        if chance < MUTATION or child.tobytes() in seen:
            _mutate(child, decode, random)
        seen.add(child.tobytes())
    return children


def _mutate(genes: Ints, decode: Decoder, random: np.random.Generator) -> None:
    """Give one job another node, or have two jobs swap theirs, which full nodes also allow."""
    one, other = (int(share * len(genes)) for share in random.random(2).tolist())
    if genes[one] != genes[other] and random.random() < SWAP:
        genes[one], genes[other] = genes[other], genes[one]
    elif able := decode.choices[one]:
        genes[one] = able[int(random.random() * len(able))]
