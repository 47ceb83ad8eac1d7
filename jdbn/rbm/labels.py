"""The label of an RBM whose visible layer is a `Softmax`: its encoding and its exact posterior.

A label is a one-hot row, and a row of zeros stands for a missing one.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.types import Table
from jdbn.data import convert
from jdbn.data.reader import one_hot
from jdbn.rbm.model import RBM, product
from jdbn.rbm.units import draw_one_hot, label_count, unmasked, with_energy

MISSING = -1  # as in scikit-learn's semi-supervised learners


def checked_labels(labels: Table, classes: int, rows: int, weights: Array | None = None) -> Array:
    """A user's labels as one-hot rows, (rows, classes). One label alone stands for every row.

    A label of -1 or NaN gives a row of zeros, as does any label in a row of weight zero. Any other
    that is not a class raises `ValueError`, or gives a row of NaN if it is traced.
    """
    values = convert.numeric("labels", labels)
    if values.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(
            f"labels has shape {values.shape}: give one class number for each of the {rows} rows"
        )
    xp = checks.array_namespace(values, weights)
    column = xp.broadcast_to(xp.asarray(values, float).reshape(-1, 1), (rows, 1))
    known = ~(xp.isnan(column) | (column == MISSING))
    if weights is not None:
        known &= xp.asarray(weights)[:, None] > 0
    return xp.where(known, one_hot("labels", column, classes, known[:, 0]), 0)


def label_logits(params: RBM, features: Array) -> Array:
    """`-F(features, label)` for every label, (..., classes), less `-F(features, no label)`.

    The softmax of these is the exact posterior `p(label | features)`.
    """
    hidden, first = with_energy(unmasked(params.hidden)), features.shape[-1]
    drive = product(features, params.w[:first])
    # Subtracting unit by unit, before the sum, keeps the differences accurate in float32.
    shared = hidden.free_energy(drive, params.b)

    def gain(w: Array) -> Array:
        return (shared - hidden.free_energy(drive + w, params.b)).sum(-1)

    return jnp.moveaxis(lax.map(gain, params.w[first:]), 0, -1) + params.a[first:]


def label_gradient(params: RBM, v: Array, shares: Array) -> tuple[Array, Array, Array]:
    """The gradient in `(w, a, b)` of `Σ share · log p(label | features)` over the labelled rows.

    With `r = label - posterior`, a row's gradient in `b` is `Σ_k r_k E[h | features, k]`.
    """
    first = len(params.a) - label_count(params.visible)
    features, labels = v[:, :first], v[:, first:]
    posterior = jax.nn.softmax(label_logits(params, features))
    residuals = shares[:, None] * (labels - labels.sum(1, keepdims=True) * posterior)
    pre = product(features, params.w[:first]) + params.b

    def add_class(total: Array, one: tuple[Array, Array]) -> tuple[Array, Array]:
        w, residual = one
        # As `residual @ h`, this sum doubled the whole gradient's time on a CPU.
        weighted = residual[:, None] * params.hidden.mean(pre + w)
        return total + weighted, weighted.sum(0)

    total, label_w = lax.scan(add_class, jnp.zeros_like(pre), (params.w[first:], residuals.T))
    w = jnp.concatenate([product(features.T, total), label_w])
    return w, jnp.pad(residuals.sum(0), (first, 0)), label_w.sum(0)


def with_drawn_labels(key: Array, params: RBM, v: Array) -> Array:
    """The visible states `v`, with each missing label drawn from its posterior.

    This makes CD's positive phase that of `log p(features)` for such a row.
    Larochelle and Bengio, "Classification using Discriminative Restricted Boltzmann Machines"
    (2008).
    """
    classes = label_count(params.visible)
    if not classes:
        return v
    features, labels = v[:, :-classes], v[:, -classes:]
    missing = 1 - labels.sum(1, keepdims=True)

    def drawn() -> Array:
        return labels + missing * draw_one_hot(key, label_logits(params, features))

    return jnp.concatenate([features, lax.cond(missing.any(), drawn, lambda: labels)], 1)


def with_labels(v: Array, labels: Array) -> Array:
    """The visible states `v`, with their label units set to `labels` unless those are missing."""
    first = v.shape[1] - labels.shape[1]
    held = jnp.where(labels.any(1, keepdims=True), labels, v[:, first:])
    return jnp.concatenate([v[:, :first], held], 1)


def nan_for_bad_labels(result: Array, labels: Array) -> Array:
    """`result` with NaN in each row whose label was no class. Binary samples would hide that."""
    return jnp.where(jnp.isnan(labels).any(1, keepdims=True), jnp.nan, result)
