"""The restricted Boltzmann machine: its energies, conditionals and Gibbs chain.

States `v` and `h` are one row or many.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.data import convert
from jdbn.rbm.units import Bernoulli, Units


@pytree
class RBM:
    """Weights `w` (visible, hidden), visible biases `a`, hidden biases `b`, and the unit types."""

    w: Array
    a: Array
    b: Array
    visible: Any = Bernoulli()
    hidden: Any = Bernoulli()


@standard_promotion
def init(
    key: Array,
    n_visible: int,
    n_hidden: int,
    *,
    visible: Units = Bernoulli(),
    hidden: Units = Bernoulli(),
    scale: float = 0.01,
    dtype: Any = float,
) -> RBM:
    """An RBM with weights drawn from N(0, scale²) and zero biases.

    >>> init(jax.random.key(0), 6, 4)
    RBM(w=float32[6, 4], a=float32[6], b=float32[4])
    """
    checks.key(key)
    checks.count("n_visible", n_visible)
    checks.count("n_hidden", n_hidden)
    checks.rate("scale", scale)
    checks.size(f"An RBM of {n_visible:,} by {n_hidden:,}", n_visible * n_hidden, "use fewer units")
    for name, units in ("visible", visible), ("hidden", hidden):
        checks.plug_in(name, units, "init", "mean", "sample")
    w, a, b = _drawn(key, scale, n_visible, n_hidden, dtype)
    return RBM(w, a, b, visible.init(n_visible), hidden.init(n_hidden))


@standard_promotion
def energy(params: RBM, v: Any, h: Any) -> Array:
    """`E(v, h) = -a·v - b·h - v·W·h`; Gaussian units have `|v - a|² / 2` in place of `-a·v`."""
    require_energy(params)
    v, h = states("v", v, params.a), states("h", h, params.b)
    own = params.visible.energy(v, params.a).sum(-1) + params.hidden.energy(h, params.b).sum(-1)
    return own - (drive(params, v) * h).sum(-1)


@standard_promotion
def free_energy(params: RBM, v: Any) -> Array:
    """`F(v) = -log Σ_h exp(-E(v, h))`, so that `p(v) = exp(-F(v)) / Z`."""
    require_energy(params)
    return _free_energy(params, states("v", v, params.a))


@standard_promotion
def hidden_mean(params: RBM, v: Any) -> Array:
    """`E[h | v]`: for Bernoulli units, the probability that each is on."""
    return params.hidden.mean(upward(params, v))


@standard_promotion
def visible_mean(params: RBM, h: Any) -> Array:
    """`E[v | h]`."""
    return params.visible.mean(downward(params, h))


@standard_promotion
def sample_hidden(key: Array, params: RBM, v: Any) -> Array:
    """A draw from `p(h | v)`."""
    return params.hidden.sample(key, upward(params, v))


@standard_promotion
def sample_visible(key: Array, params: RBM, h: Any) -> Array:
    """A draw from `p(v | h)`."""
    return params.visible.sample(key, downward(params, h))


@standard_promotion
def gibbs_step(key: Array, params: RBM, v: Any) -> Array:
    """The visible states after one step `v -> h -> v`."""
    h = sample_hidden(random.fold(key, 0), params, v)
    return sample_visible(random.fold(key, 1), params, h)


@standard_promotion
def gibbs(key: Array, params: RBM, v: Any, steps: int) -> Array:
    """The visible states after `steps` Gibbs steps."""
    if not checks.traced(steps):
        checks.count("steps", steps, least=0)
    start = states("v", v, params.a)
    return lax.fori_loop(0, steps, lambda i, v: gibbs_step(random.fold(key, i), params, v), start)


def upward(params: RBM, v: Any) -> Array:
    """The input that reaches the hidden units."""
    return states("v", v, params.a) @ params.w + params.b


def downward(params: RBM, h: Any) -> Array:
    """The input that reaches the visible units."""
    return states("h", h, params.b) @ params.w.T + params.a


def states(name: str, value: Any, biases: Array) -> Array:
    """`value` as states of the layer that has these biases."""
    array = jnp.asarray(convert.numeric(name, value), biases.dtype)
    require_width(name, array, biases)
    return array


def require_width(name: str, array: Array, biases: Array) -> None:
    """Require a column for each unit of the layer that has these biases."""
    if array.shape[-1:] != biases.shape:
        raise ValueError(f"{name} has shape {array.shape}, but the layer has {len(biases)} units")


def drive(params: RBM, v: Array) -> Array:
    """`v·W` in full precision, for energies."""
    return dot(v, params.w)


def require_energy(params: RBM) -> None:
    """Require unit types that define an energy."""
    for units in (params.visible, params.hidden):
        if not hasattr(units, "energy"):
            raise ValueError(
                f"{type(units).__name__} units define no energy, so the RBM has no likelihood: "
                "judge it by reconstruction error, or use Bernoulli or Gaussian units"
            )


@jax.jit
def _free_energy(params: RBM, v: Array) -> Array:
    hidden = params.hidden.free_energy(drive(params, v), params.b)
    return params.visible.energy(v, params.a).sum(-1) + hidden.sum(-1)


@partial(jax.jit, static_argnums=(2, 3, 4))
def _drawn(
    key: Array, scale: float, n_visible: int, n_hidden: int, dtype: Any
) -> tuple[Array, ...]:
    w = (scale * random.normal(key, (n_visible, n_hidden), dtype)).astype(dtype)
    return w, jnp.zeros(n_visible, dtype), jnp.zeros(n_hidden, dtype)
