"""The restricted Boltzmann machine: its energies, conditional distributions and Gibbs chain."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jdbn import random
from jdbn.core import checks, machine
from jdbn.core.linalg import dot
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.core.types import Table, Values
from jdbn.data import convert
from jdbn.rbm.padding import rowwise
from jdbn.rbm.units import Bernoulli, HasEnergy, Units, with_energy

# A product of at most this many multiplications is far too small to fill an accelerator's matrix
# units, and its time is that of its launch.
_TINY_PRODUCT = 2**16


@pytree
class RBM:
    """The parameters of a restricted Boltzmann machine, `p(v, h) = exp(-E(v, h)) / Z`.

    Hinton, "A Practical Guide to Training Restricted Boltzmann Machines" (2010).

    Attributes:
        w: The weights, (visible, hidden).
        a: The visible biases, (visible,).
        b: The hidden biases, (hidden,).
        visible: The visible layer's unit type, which follows `Units`.
        hidden: The hidden layer's unit type.

    >>> RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    RBM(w=float32[3, 2], a=float32[3], b=float32[2])
    """

    w: Array
    a: Array
    b: Array
    visible: Units = Bernoulli()
    hidden: Units = Bernoulli()


@standard_promotion
def init(
    key: Array,
    n_visible: int,
    n_hidden: int,
    *,
    visible: Units = Bernoulli(),
    hidden: Units = Bernoulli(),
    scale: float = 0.01,
    dtype: DTypeLike = float,
) -> RBM:
    """An RBM with weights drawn from N(0, scale²) and zero biases.

    Args:
        key: A JAX random key.
        n_visible: The number of visible units.
        n_hidden: The number of hidden units.
        visible: The visible layer's unit type.
        hidden: The hidden layer's unit type.
        scale: The standard deviation of the weights.
        dtype: The floating type of the parameters, by default JAX's own default.

    Returns:
        An untrained `RBM`.

    >>> init(jax.random.key(0), 3, 2)
    RBM(w=float32[3, 2], a=float32[3], b=float32[2])
    """
    checks.key(key)
    checks.count("n_visible", n_visible)
    checks.count("n_hidden", n_hidden)
    checks.rate("scale", scale)
    checks.size(f"An RBM of {n_visible:,} by {n_hidden:,}", n_visible * n_hidden, "use fewer units")
    for name, units in ("visible", visible), ("hidden", hidden):
        checks.plug_in(name, units, "init", "mean", "sample")
    w, a, b = _initial_arrays(key, scale, n_visible, n_hidden, dtype)
    return RBM(w, a, b, visible.init(n_visible), hidden.init(n_hidden))


@standard_promotion
def energy(params: RBM, v: Table, h: Table) -> Array:
    """The joint energy, `E(v, h) = -a·v - b·h - v·W·h`.

    Gaussian units have `|v - a|² / 2` in place of `-a·v`.

    Args:
        params: The RBM.
        v: Visible states, (rows, visible), or one row.
        h: Hidden states, (rows, hidden), or one row.

    Returns:
        One energy for each row.

    >>> params = RBM(jnp.ones((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> float(energy(params, [1, 0, 1], [1, 1]))
    -4.0
    """
    return _energy(params, states("v", v, params.a), states("h", h, params.b))


@standard_promotion
def free_energy(params: RBM, v: Table) -> Array:
    """The free energy `F(v) = -log Σ_h exp(-E(v, h))`, so that `p(v) = exp(-F(v)) / Z`.

    Args:
        params: The RBM.
        v: Visible states, (rows, visible), or one row.

    Returns:
        One free energy for each row.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(free_energy(params, [1, 0, 1])), 3)  # -log 4
    -1.386
    """
    return _free_energy(params, states("v", v, params.a))


@standard_promotion
def hidden_mean(params: RBM, v: Table) -> Array:
    """The hidden units' means, `E[h | v]`: for Bernoulli units, `sigmoid(v·W + b)`.

    Args:
        params: The RBM.
        v: Visible states, (rows, visible), or one row.

    Returns:
        The means, (rows, hidden), or one row.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> hidden_mean(params, [1, 0, 1]).tolist()
    [0.5, 0.5]
    """
    return _hidden_mean(params, states("v", v, params.a))


@standard_promotion
def visible_mean(params: RBM, h: Table) -> Array:
    """The visible units' means, `E[v | h]`: for Bernoulli units, `sigmoid(W·h + a)`.

    Args:
        params: The RBM.
        h: Hidden states, (rows, hidden), or one row.

    Returns:
        The means, (rows, visible), or one row.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> visible_mean(params, [1, 0]).tolist()
    [0.5, 0.5, 0.5]
    """
    return _visible_mean(params, states("h", h, params.b))


@standard_promotion
def sample_hidden(key: Array, params: RBM, v: Table) -> Array:
    """Draw hidden states from `p(h | v)`.

    Args:
        key: A JAX random key.
        params: The RBM.
        v: Visible states, (rows, visible), or one row.

    Returns:
        Hidden states, (rows, hidden), or one row.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> sample_hidden(jax.random.key(0), params, [1, 0, 1]).shape
    (2,)
    """
    return _sample_hidden((key, params), states("v", v, params.a))


@standard_promotion
def sample_visible(key: Array, params: RBM, h: Table) -> Array:
    """Draw visible states from `p(v | h)`.

    Args:
        key: A JAX random key.
        params: The RBM.
        h: Hidden states, (rows, hidden), or one row.

    Returns:
        Visible states, (rows, visible), or one row.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> sample_visible(jax.random.key(0), params, [1, 0]).shape
    (3,)
    """
    return _sample_visible((key, params), states("h", h, params.b))


@standard_promotion
def gibbs_step(key: Array, params: RBM, v: Table) -> Array:
    """One step of block Gibbs sampling: draw `h ~ p(h | v)`, and then `v' ~ p(v | h)`.

    Args:
        key: A JAX random key.
        params: The RBM.
        v: Visible states, (rows, visible), or one row.

    Returns:
        The new visible states, shaped like `v`.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> gibbs_step(jax.random.key(0), params, [1, 0, 1]).shape
    (3,)
    """
    h = sample_hidden(random.fold(key, 0), params, v)
    return sample_visible(random.fold(key, 1), params, h)


@standard_promotion
def gibbs(key: Array, params: RBM, v: Table, steps: int) -> Array:
    """Run a Gibbs chain from each row of `v`.

    Args:
        key: A JAX random key.
        params: The RBM.
        v: Visible states, (rows, visible), or one row.
        steps: How many times to apply `gibbs_step`. It may be traced.

    Returns:
        The final visible states, shaped like `v`.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> gibbs(jax.random.key(0), params, [1, 0, 1], steps=5).shape
    (3,)
    """
    if not checks.traced(steps):
        checks.count("steps", steps, least=0)
    return _gibbs((key, params, steps), states("v", v, params.a))


def hidden_preactivation(params: RBM, v: Array) -> Array:
    """The hidden units' pre-activations, `v·W + b`."""
    return product(v, params.w) + params.b


def visible_preactivation(params: RBM, h: Array) -> Array:
    """The visible units' pre-activations, `W·h + a`."""
    return product(h, params.w.T) + params.a


def product(left: Array, right: Array) -> Array:
    """`left @ right` for a matrix `right`. On an accelerator, a tiny product is written as a sum.

    XLA fuses such a sum with the operations around it, but launches a matrix product on its own.
    """
    if machine.on_accelerator() and left.size * right.shape[1] <= _TINY_PRODUCT:
        return (left[..., None] * right).sum(-2)
    return left @ right


def states(name: str, value: Table, biases: Array) -> Array:
    """`value` as an array with the dtype of `biases`, checked to have a column for each unit.

    Concrete values are converted by NumPy, since JAX would compile that for each number of rows.
    """
    array = convert.numeric(name, value)
    if array.dtype != biases.dtype:
        array = checks.array_namespace(array).asarray(array, biases.dtype)
    require_width(name, array, biases)
    return array  # pyright: ignore[reportReturnType]  # JAX takes a NumPy array for an Array


def require_width(name: str, array: Values, biases: Array) -> None:
    """Require a column for each unit of the layer that has these biases."""
    if array.shape[-1:] != biases.shape:
        raise ValueError(f"{name} has shape {array.shape}, but the layer has {len(biases)} units")


def drive(params: RBM, v: Array) -> Array:
    """`v·W`, the hidden units' weighted input, in the full precision that energies need."""
    return dot(v, params.w)


def require_energy(params: RBM) -> tuple[HasEnergy, HasEnergy]:
    """The visible and hidden unit types. Raises `ValueError` unless both define an energy."""
    return with_energy(params.visible), with_energy(params.hidden)


@rowwise
def _hidden_mean(params: RBM, v: Array) -> Array:
    return params.hidden.mean(hidden_preactivation(params, v))


@rowwise
def _visible_mean(params: RBM, h: Array) -> Array:
    return params.visible.mean(visible_preactivation(params, h))


@rowwise
def _sample_hidden(context: tuple[Array, RBM], v: Array) -> Array:
    key, params = context
    return params.hidden.sample(key, hidden_preactivation(params, v))


@rowwise
def _sample_visible(context: tuple[Array, RBM], h: Array) -> Array:
    key, params = context
    return params.visible.sample(key, visible_preactivation(params, h))


@rowwise
def _gibbs(context: tuple[Array, RBM, int], v: Array) -> Array:
    key, params, steps = context
    return lax.fori_loop(0, steps, lambda i, v: gibbs_step(random.fold(key, i), params, v), v)


@rowwise
def _energy(params: RBM, v: Array, h: Array) -> Array:
    visible, hidden = require_energy(params)
    unit_terms = visible.energy(v, params.a).sum(-1) + hidden.energy(h, params.b).sum(-1)
    return unit_terms - (drive(params, v) * h).sum(-1)


@rowwise
@jax.jit
def _free_energy(params: RBM, v: Array) -> Array:
    visible, hidden = require_energy(params)
    hidden_terms = hidden.free_energy(drive(params, v), params.b)
    return visible.energy(v, params.a).sum(-1) + hidden_terms.sum(-1)


@partial(jax.jit, static_argnums=(2, 3, 4))
def _initial_arrays(
    key: Array, scale: float, n_visible: int, n_hidden: int, dtype: DTypeLike
) -> tuple[Array, ...]:
    w = (scale * random.normal(key, (n_visible, n_hidden), dtype)).astype(dtype)
    return w, jnp.zeros(n_visible, dtype), jnp.zeros(n_hidden, dtype)
