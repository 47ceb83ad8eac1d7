"""Random searches that score a generation at a time. The first includes the config's own widths."""

import numpy as np

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.search.base import Search
from jdbn.search.trials import Structure, Trials

# The fraction of annealing's moves that add or drop a layer. Most moves change a width, since there
# are far more widths than depths to explore.
_LAYER_MOVES = 0.25
# A particle's largest step, as a fraction of each range. With the usual pulls of 2, velocities grow
# unless they are clipped.
_MAX_SPEED = 0.3


@pytree
class RandomSearch(Search):
    """Random search: draw the depth, and then each width, uniformly within the bounds.

    The settings of `Search` apply too.

    Attributes:
        batch: How many structures are drawn and scored together.

    References:
        Bergstra and Bengio, "Random Search for Hyper-Parameter Optimization" (2012).

    >>> import jax
    >>> from jdbn.search import minimise
    >>> search = RandomSearch(width=(1, 16), depth=1)
    >>> minimise(jax.random.key(0), lambda hidden: abs(hidden[0] - 7), search).hidden
    (7,)
    """

    batch: int = static(16)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("batch", self.batch)

    def explore(self, rng: np.random.Generator, trials: Trials) -> None:
        trials(_first_generation(rng, trials, self.start, self.batch))
        while trials.open:
            trials(_random_structure(rng, trials) for _ in range(self.batch))


@pytree
class Annealing(Search):
    """Simulated annealing, with several chains and geometric cooling.

        P(accept a move that is worse by Δ) = exp(-Δ / T)

    A move changes one width, by less as T falls, or adds or drops the top layer. The settings of
    `Search` apply too.

    Attributes:
        chains: The number of chains. Each proposes one move in each generation.
        temperature: The initial T, as a multiple of the median absolute deviation of the first
            scores, so that the objective's units do not matter.
        cooling: T is multiplied by this after each generation.

    References:
        Kirkpatrick, Gelatt and Vecchi, "Optimization by Simulated Annealing" (1983).

    >>> import jax
    >>> from jdbn.search import minimise
    >>> search = Annealing(width=(1, 16), depth=2)
    >>> minimise(jax.random.key(0), lambda h: abs(h[0] - 7) + abs(h[1] - 3), search).hidden
    (7, 3)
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
        states = _first_generation(rng, trials, self.start, self.chains)
        scores, relative_temperature, spread = trials(states), 1.0, 0.0
        while trials.open:
            spread = spread or _spread(np.array(list(trials.scores.values())))
            moves = [_neighbour(rng, trials, state, relative_temperature) for state in states]
            new = trials(moves)
            temperature = float(self.temperature) * spread * relative_temperature
            accept = accepted(rng, scores, new, temperature)
            states = [m if a else s for m, s, a in zip(moves, states, accept, strict=True)]
            scores = np.where(accept, new, scores)
            relative_temperature *= float(self.cooling)


@pytree
class PSO(Search):
    """Particle swarm optimisation with adaptive mutation.

    A particle's position x encodes a depth and a width for each layer. With r₁ and r₂ uniform on
    [0, 1], it moves in each generation by

        v = inertia · v + own_pull · r₁ · (own best - x) + swarm_pull · r₂ · (swarm's best - x)

    The settings of `Search` apply too.

    Attributes:
        particles: The size of the swarm, and so of a generation.
        inertia: The initial inertia, which changes linearly as the budget is spent.
        final_inertia: The inertia when the budget is all spent.
        own_pull: The cognitive coefficient c₁: the pull toward a particle's own best position.
        swarm_pull: The social coefficient c₂: the pull toward the swarm's best position.
        threshold: The swarm mutates whenever the variance of its scores is at most this fraction
            of their initial variance.
        mutation: The probability that a mutation redraws each coordinate.

    References:
        Kennedy and Eberhart, "Particle Swarm Optimization" (1995).
        Shi and Eberhart, "A Modified Particle Swarm Optimizer" (1998), for the inertia.

    >>> import jax
    >>> from jdbn.search import minimise
    >>> search = PSO(width=(1, 16), depth=2)
    >>> minimise(jax.random.key(0), lambda h: abs(h[0] - 7) + abs(h[1] - 3), search).hidden
    (7, 3)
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
        start = _position(trials, trials.nearest(self.start))
        x[0, : len(start)] = start
        v, own_best = np.zeros_like(x), x
        scores = best_scores = trials(_structures(trials, x))
        first_variance = 0.0
        while trials.open:
            v = self._velocity(
                rng, trials.spent, v, own_best - x, own_best[best_scores.argmin()] - x
            )
            x, variance = np.clip(x + v, 0, 1), _variance(scores)
            v = np.where((x == 0) | (x == 1), 0, v)
            first_variance = first_variance or variance
            if variance <= float(self.threshold) * first_variance:
                x = np.where(rng.random(x.shape) < float(self.mutation), rng.random(x.shape), x)
            scores = trials(_structures(trials, x))
            own_best = np.where((scores <= best_scores)[:, None], x, own_best)
            best_scores = np.minimum(scores, best_scores)

    def _velocity(
        self, rng: np.random.Generator, spent: float, v: np.ndarray, *gaps: np.ndarray
    ) -> np.ndarray:
        """The new velocities. `gaps` lead to each particle's own best, and to the swarm's."""
        inertia = (1 - spent) * float(self.inertia) + spent * float(self.final_inertia)
        pulls = np.array([self.own_pull, self.swarm_pull])[:, None, None]
        v = inertia * v + (pulls * rng.random((2, *v.shape)) * gaps).sum(0)
        return np.clip(v, -_MAX_SPEED, _MAX_SPEED)


def accepted(
    rng: np.random.Generator, old: np.ndarray, new: np.ndarray, temperature: float
) -> np.ndarray:
    """The Metropolis rule: whether each chain moves from its `old` score to its `new` one.

    A failure scores infinity, so a chain moves to one only if it is at one already.
    """
    return new <= old + temperature * rng.exponential(size=len(old))


def _random_structure(rng: np.random.Generator, trials: Trials) -> Structure:
    depth = rng.integers(*trials.depth, endpoint=True)
    return tuple(rng.integers(*trials.width, depth, endpoint=True).tolist())


def _first_generation(
    rng: np.random.Generator, trials: Trials, own: Structure, size: int
) -> list[Structure]:
    return [trials.nearest(own), *(_random_structure(rng, trials) for _ in range(size - 1))]


def _neighbour(
    rng: np.random.Generator, trials: Trials, current: Structure, relative_temperature: float
) -> Structure:
    """A random move from `current`: add or drop the top layer, or change one width."""
    shallower, deeper = current[:-1], current + _random_structure(rng, trials)[:1]
    resized = [structure for structure in (shallower, deeper) if trials.allows(structure)]
    if resized and rng.random() < _LAYER_MOVES:
        return resized[rng.integers(len(resized))]
    low, high = trials.width
    # The mean step starts at about a third of the range, and cools to 1.5 units.
    widths, mean_step = list(current), 1.5 + relative_temperature * (high - low) / 3
    widths[rng.integers(len(current))] += rng.choice((-1, 1)) * rng.geometric(1 / mean_step)
    return trials.nearest(tuple(widths))


def _ranges(trials: Trials) -> tuple[np.ndarray, np.ndarray]:
    """The least value of each of a particle's coordinates, and how many values it can take."""
    low, high = np.transpose([trials.depth, *[trials.width] * trials.depth[1]])
    return low, high - low + 1


def _structures(trials: Trials, positions: np.ndarray) -> list[Structure]:
    """Decode positions in the unit cube, whose coordinates are the depth and then the widths."""
    low, count = _ranges(trials)
    rows = low + np.minimum(positions * count, count - 1).astype(int)
    return [tuple(widths[:depth]) for depth, *widths in rows.tolist()]


def _position(trials: Trials, structure: Structure) -> np.ndarray:
    """Encode `structure` as the first coordinates of a position: its depth, then its widths."""
    low, count = (part[: 1 + len(structure)] for part in _ranges(trials))
    return (np.array([len(structure), *structure]) - low + 0.5) / count


def _spread(scores: np.ndarray) -> float:
    """The median absolute deviation of the finite scores."""
    finite = scores[np.isfinite(scores)]
    return float(np.median(np.abs(finite - np.median(finite)))) if len(finite) else 0.0


def _variance(scores: np.ndarray) -> float:
    finite = scores[np.isfinite(scores)]
    return float(finite.var()) if len(finite) else 0.0
