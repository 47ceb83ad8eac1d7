"""An RBM's likelihood: exact when one layer is small, and the pseudo-likelihood otherwise."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Scalar, Table
from jdbn.data import convert
from jdbn.rbm.annealing import AISEstimate
from jdbn.rbm.model import RBM, drive, free_energy, require_energy, states
from jdbn.rbm.padding import rowwise
from jdbn.rbm.units import Bernoulli

LARGEST_ENUMERATION = 24
"""The most units whose states `log_partition` will sum over. Each one doubles the time, and
24 already give 17 million states.
"""

_CHUNK_BITS = 10  # sum 2**10 states at a time: enough for efficient products, in little memory


@standard_promotion
def log_likelihood(params: RBM, v: Table, log_z: Scalar | AISEstimate | None = None) -> Array:
    """The log-likelihood of each row, `log p(v) = -F(v) - log Z`.

    Args:
        params: The RBM.
        v: Visible states, (rows, visible), or one row. Bernoulli states must be 0 or 1.
        log_z: The log partition function, by default the exact `log_partition`. For a large RBM,
            give the result of `ais`, or its `log_z`.

    Returns:
        One value for each row, in nats.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(jnp.exp(log_likelihood(params, [1, 0, 1]))), 3)  # one of 8 equal states
    0.125
    """
    rows = _observed(params, v)
    if isinstance(log_z, AISEstimate):
        log_z = log_z.log_z
    return _normalised((params, log_partition(params) if log_z is None else log_z), rows)


@standard_promotion
def log_partition(params: RBM) -> Array:
    """The exact log partition function, `log Z = log Σ_v exp(-F(v))`.

    The sum runs over every state of the smaller Bernoulli layer.

    Args:
        params: An RBM with a Bernoulli layer of at most 24 units. For others, use `ais`.

    Returns:
        The scalar `log Z`.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(jnp.exp(log_partition(params))))
    32
    """
    require_energy(params)
    flipped = RBM(params.w.T, params.b, params.a, params.hidden, params.visible)
    sides = [side for side in (params, flipped) if isinstance(side.visible, Bernoulli)]
    side = min(sides, key=lambda side: len(side.a), default=None)
    if side is None or len(side.a) > LARGEST_ENUMERATION:
        raise ValueError(
            f"the exact log Z needs a Bernoulli layer of at most {LARGEST_ENUMERATION} units, and "
            f"this RBM is {len(params.a)} x {len(params.b)}: estimate it with jdbn.rbm.ais"
        )
    return _sum_over_visible(side)


@standard_promotion
def pseudo_likelihood(params: RBM, v: Table) -> Array:
    """The log pseudo-likelihood, `Σ_i log p(v_i | the other visible units)`, which needs no log Z.

    Each term is `log sigmoid(F(v with unit i flipped) - F(v))`.

    Besag, "Statistical Analysis of Non-Lattice Data" (1975).

    Args:
        params: An RBM with Bernoulli visible units.
        v: Visible states of 0 and 1, (rows, visible), or one row.

    Returns:
        One value for each row, in nats.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(pseudo_likelihood(params, [1, 0, 1])), 3)  # 3 log(1 / 2)
    -2.079
    """
    require_energy(params)
    if not isinstance(params.visible, Bernoulli):
        raise ValueError("pseudo_likelihood needs Bernoulli visible units: use log_likelihood")
    return _sum_over_flips(params, _observed(params, v))


@rowwise
def _normalised(context: tuple[RBM, Scalar], v: Array) -> Array:
    params, log_z = context
    return -free_energy(params, v) - log_z


@jax.jit
def _sum_over_visible(params: RBM) -> Array:
    units = len(params.a)
    chunk = 2 ** min(units, _CHUNK_BITS)

    # Checkpointing makes a gradient, too, hold only one chunk in memory at a time.
    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def part(first: Array) -> Array:
        v = ((first + jnp.arange(chunk))[:, None] >> jnp.arange(units)) & 1
        return logsumexp(-free_energy(params, v))

    return logsumexp(lax.map(part, jnp.arange(0, 2**units, chunk)))


@rowwise
@jax.jit
def _sum_over_flips(params: RBM, v: Array) -> Array:
    _, hidden = require_energy(params)
    unflipped = drive(params, v)
    before = hidden.free_energy(unflipped, params.b)

    def term(unit: tuple[Array, Array, Array]) -> Array:
        w, a, flip = unit
        after = hidden.free_energy(unflipped + flip[..., None] * w, params.b)
        return jax.nn.log_sigmoid((after - before).sum(-1) - flip * a)

    return lax.map(term, (params.w, params.a, jnp.moveaxis(1 - 2 * v, -1, 0))).sum(0)


def _observed(params: RBM, v: Table) -> Array:
    """`v` as visible states. Bernoulli states other than 0 and 1 raise `ValueError`."""
    binary = isinstance(params.visible, Bernoulli) and not checks.traced(v)
    if binary and not np.isin(convert.numeric("v", v), (0, 1)).all():
        raise ValueError("v must hold only 0 and 1 to have a likelihood: binarise it")
    return states("v", v, params.a)
