"""Searches that draw a whole generation at a time. The config's own structure is in the first."""

import numpy as np

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.search.base import Search
from jdbn.search.trials import Structure, Trials

_LAYER_MOVES = 0.25  # the share of annealing's moves that add or drop a layer
_FASTEST = 0.3  # a particle's step, as a share of each range


@pytree
class RandomSearch(Search):
    """Uniform draws of the depth and then of each width, `batch` at a time."""

    batch: int = static(16)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("batch", self.batch)

    def explore(self, rng: np.random.Generator, trials: Trials) -> None:
        trials(_first_generation(rng, trials, self.config.hidden, self.batch))
        while trials.open:
            trials(_drawn(rng, trials) for _ in range(self.batch))


@pytree
class Annealing(Search):
    """Simulated annealing: each chain accepts a move that is worse by Δ with chance `exp(-Δ / T)`.

    A move changes one width, by less as T falls, or adds or drops the top layer.

    Attributes:
        chains: How many chains move in each generation.
        temperature: The first T, as a multiple of the first generation's spread of scores, so
            that the objective's units do not matter.
        cooling: The factor on T in each generation.
    """

    chains: int = static(6)
    temperature: float = 0.5
    cooling: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("chains", self.chains)
        checks.rate("temperature", self.temperature)
        checks.rate("cooling", self.cooling, below=1)

    def explore(self, rng: np.random.Generator, trials: Trials) -> None:
        states = _first_generation(rng, trials, self.config.hidden, self.chains)
        scores, heat, unit = trials(states), 1.0, 0.0
        while trials.open:
            unit = unit or _spread(np.array(list(trials.scores.values())))
            moves = [_neighbour(rng, trials, state, heat) for state in states]
            new = trials(moves)
            accept = accepted(rng, scores, new, float(self.temperature) * unit * heat)
            states = [m if a else s for m, s, a in zip(moves, states, accept, strict=True)]
            scores, heat = np.where(accept, new, scores), heat * float(self.cooling)


@pytree
class PSO(Search):
    """A particle swarm with adaptive mutation. A particle is a depth and a width for each layer.

    `v = inertia · v + own_pull · r₁ · (own best - x) + swarm_pull · r₂ · (swarm's best - x)`

    Attributes:
        particles: The size of a generation.
        inertia: Its value at the start, from which it moves linearly as the budget is spent.
        final_inertia: Its value at the end.
        own_pull: The pull toward a particle's own best position, c₁.
        swarm_pull: The pull toward the swarm's, c₂.
        threshold: The swarm mutates while its scores' variance is below this share of the first.
        mutation: The chance that each coordinate is then drawn afresh.
    """

    particles: int = static(8)
    inertia: float = 0.9
    final_inertia: float = 0.4
    own_pull: float = 2.0
    swarm_pull: float = 2.0
    threshold: float = 0.05
    mutation: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("particles", self.particles)
        for name in ("inertia", "final_inertia", "own_pull", "swarm_pull", "threshold"):
            checks.rate(name, getattr(self, name))
        checks.rate("mutation", self.mutation, below=1)

    def explore(self, rng: np.random.Generator, trials: Trials) -> None:
        x = rng.random((self.particles, 1 + trials.depth[1]))
        start = _position(trials, trials.nearest(self.config.hidden))
        x[0, : len(start)] = start
        v, own = np.zeros_like(x), x
        scores = records = trials(_structures(trials, x))
        first = 0.0
        while trials.open:
            v = self._velocity(rng, trials.spent, v, own - x, own[records.argmin()] - x)
            x, variance = np.clip(x + v, 0, 1), _variance(scores)
            v = np.where((x == 0) | (x == 1), 0, v)
            first = first or variance
            if variance <= float(self.threshold) * first:
                x = np.where(rng.random(x.shape) < float(self.mutation), rng.random(x.shape), x)
            scores = trials(_structures(trials, x))
            own = np.where((scores <= records)[:, None], x, own)
            records = np.minimum(scores, records)

    def _velocity(
        self, rng: np.random.Generator, spent: float, v: np.ndarray, *gaps: np.ndarray
    ) -> np.ndarray:
        inertia = (1 - spent) * float(self.inertia) + spent * float(self.final_inertia)
        pulls = np.array([self.own_pull, self.swarm_pull])[:, None, None]
        v = inertia * v + (pulls * rng.random((2, *v.shape)) * gaps).sum(0)
        return np.clip(v, -_FASTEST, _FASTEST)


def accepted(
    rng: np.random.Generator, old: np.ndarray, new: np.ndarray, temperature: float
) -> np.ndarray:
    """The Metropolis rule. A chain never moves to a failure, unless it is at one already."""
    return new <= old + temperature * rng.exponential(size=len(old))


def _drawn(rng: np.random.Generator, trials: Trials) -> Structure:
    depth = rng.integers(*trials.depth, endpoint=True)
    return tuple(rng.integers(*trials.width, depth, endpoint=True).tolist())


def _first_generation(
    rng: np.random.Generator, trials: Trials, own: Structure, size: int
) -> list[Structure]:
    return [trials.nearest(own), *(_drawn(rng, trials) for _ in range(size - 1))]


def _neighbour(rng: np.random.Generator, trials: Trials, now: Structure, heat: float) -> Structure:
    resized = [s for s in (now[:-1], now + _drawn(rng, trials)[:1]) if trials.allows(s)]
    if resized and rng.random() < _LAYER_MOVES:
        return resized[rng.integers(len(resized))]
    low, high = trials.width
    widths, reach = list(now), 1.5 + heat * (high - low) / 3
    widths[rng.integers(len(now))] += rng.choice((-1, 1)) * rng.geometric(1 / reach)
    return trials.nearest(tuple(widths))


def _ranges(trials: Trials) -> tuple[np.ndarray, np.ndarray]:
    """The least value of each of a particle's coordinates, and how many values it can take."""
    low, high = np.transpose([trials.depth, *[trials.width] * trials.depth[1]])
    return low, high - low + 1


def _structures(trials: Trials, positions: np.ndarray) -> list[Structure]:
    """The structures at these points of the unit cube."""
    low, count = _ranges(trials)
    rows = low + np.minimum(positions * count, count - 1).astype(int)
    return [tuple(widths[:depth]) for depth, *widths in rows.tolist()]


def _position(trials: Trials, structure: Structure) -> np.ndarray:
    """The coordinates that `structure` fixes."""
    low, count = (part[: 1 + len(structure)] for part in _ranges(trials))
    return (np.array([len(structure), *structure]) - low + 0.5) / count


def _spread(scores: np.ndarray) -> float:
    """The sound scores' median absolute deviation."""
    sound = scores[np.isfinite(scores)]
    return float(np.median(np.abs(sound - np.median(sound)))) if len(sound) else 0.0


def _variance(scores: np.ndarray) -> float:
    sound = scores[np.isfinite(scores)]
    return float(sound.var()) if len(sound) else 0.0
