"""Intervals around a forecast, from free runs with resampled one-step errors added."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import parallel, random
from jdbn.core import checks, sizes
from jdbn.core.numerics import average, ceil_div, order_statistics, reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Scalar, Table, Values
from jdbn.many.ensemble import EnsembleModel
from jdbn.series import residuals
from jdbn.series.model import SteppingModel, stepping
from jdbn.series.predict import DivergenceError, Fitted, forecast_tables, promoted
from jdbn.series.reading import present
from jdbn.series.residuals import Residuals

_PATHS = 2000  # the ends of a Gaussian 90 % interval then vary by 0.05 standard deviations
_HIGHEST = 0.998  # the level that leaves two paths beyond each end
_BLOCK = 10  # the mean number of consecutive errors that a path takes
# The size and the bias of errors drift, so some paths draw on the latest errors in the given past.
_RECENT = 100  # enough to place a 5 % tail, and few enough to follow the drift
_RECENT_SHARE = 0.5  # no more, since the stored errors are a larger sample of the tails
_TAIL = 1024  # the rows that are searched for them: a fixed number, so that one program serves


class _Known(NamedTuple):
    """The arguments of `SeriesModel.continued`, and the `_tail` of the past."""

    u: Array
    y: Array
    tail_u: Array
    tail_y: Array
    steps: int | Array

    @property
    def padded_steps(self) -> int:
        return len(self.u) - len(self.y)


@standard_promotion
def forecast_interval(
    key: Array, model: Fitted, y: Table, steps: int, u: Table | None = None, level: Scalar = 0.9
) -> tuple[Array, Array]:
    """An interval for each of the `steps` values that follow y.

    It simulates 2,000 futures, adding a one-step error to each prediction before it is fed back.
    Half of them draw on the `residuals` that the model kept from its fit, and half on its latest
    100 errors in y, or fewer if y has fewer. If its mean error on y is below that of the
    `residuals`, the latest errors are scaled up by the ratio. Errors are drawn in blocks of random
    length, which keeps their dependence over time: Politis and Romano, "The Stationary Bootstrap"
    (1994). An ensemble's members each simulate a share of the futures.

    Args:
        key: A JAX random key.
        model: A model of a series, or an ensemble of them.
        y: The series so far.
        steps: How many values to forecast.
        u: The inputs, as for `forecast`. They are taken as certain.
        level: The share of the values to cover at each step, up to 0.998.

    Returns:
        The lower and the upper ends, each shaped like the forecast.

    Raises:
        ValueError: The model has no residuals, or too few for this level.
        DivergenceError: So many futures overflowed that an end is not finite. Under a
            transformation that end is returned instead.

    >>> import jdbn
    >>> key, y = jax.random.key(0), np.random.default_rng(0).normal(size=1000).cumsum()
    >>> model, _ = jdbn.fit(key, None, y, jdbn.NARX(jdbn.Linear(), y_lags=1))
    >>> low, high = forecast_interval(key, model, y, 9)
    >>> bool(2 < (high - low)[-1] / (high - low)[0] < 4)  # √9 for a random walk
    True
    """
    checks.key(key)
    own = stepping(model)
    _require_level(own, level)
    inputs, past = forecast_tables(own, y, steps, u)
    checks.size(f"steps={steps:,}", steps * _PATHS * own.outputs.inputs, "forecast fewer")
    own.require_start(inputs, past)
    tail = _tail(inputs, past)
    if not checks.traced(key, model, inputs, past, level):
        inputs, past = own.shortened(np.asarray(inputs), np.asarray(past))
        inputs = sizes.padded(inputs, np.nan, len(past) + sizes.size_class(steps))
    tables: Any = inputs, past, *tail
    ends = sizes.unpadded(_interval(key, model, _Known(*tables, steps=steps), level), steps)
    if not checks.traced(ends) and not np.isfinite(ends).all():
        raise DivergenceError(
            "the simulated futures diverged: forecast fewer steps, train the model with horizon=, "
            "or keep u within the range of training"
        )
    return ends


def _require_level(own: SteppingModel, level: Scalar) -> None:
    sample = getattr(own, "residuals", None)
    if sample is None or not hasattr(own, "clipped"):
        raise ValueError(
            "forecast_interval needs the model's residuals, which a model from an "
            "older file lacks: fit it again. A model of your own must be a SteppingModel"
        )
    if checks.traced(level):
        return
    checks.rate("level", level, below=1)
    if np.ndim(level) or not 0 < level <= _HIGHEST:
        raise ValueError(f"level={level!r}: give one number above 0, and at most {_HIGHEST}")
    count = np.inf if checks.traced(sample) else np.asarray(sample.count).max()
    if count < round(float(level) / (1 - float(level)), 3):
        raise ValueError(
            f"the model kept {count:.0f} residuals, too few for level={level}: lower the level, "
            "or fit on more rows"
        )


def _tail(u: Values, y: Values) -> tuple[Values, Values]:
    """The last `_TAIL` rows of the past, after a gap if it is shorter."""
    xp, first = checks.array_namespace(u, y), max(len(y) - _TAIL, 0)
    gap = (max(_TAIL - len(y), 0), 0), (0, 0)
    u, y = (xp.pad(xp.asarray(a)[first : len(y)], gap, constant_values=np.nan) for a in (u, y))
    return u, y


@jax.jit
def _interval(key: Array, model: Fitted, known: _Known, level: Scalar) -> tuple[Array, Array]:
    known = _Known(*promoted(model, *known[:2]), *promoted(model, *known[2:4]), known.steps)
    with jax.default_matmul_precision("highest"):
        paths, used = _futures(key, model, known, _PATHS)
    rows, count = paths.reshape(len(paths), -1), used.sum()
    rank = jnp.floor((1 - level) / 2 * count).astype(int)
    # A path that has overflowed to NaN counts as beyond both ends.
    lost = jnp.isnan(rows)
    low = order_statistics(jnp.where(lost, -jnp.inf, rows), used, rank)
    high = order_statistics(jnp.where(lost, jnp.inf, rows), used, count - 1 - rank)
    shaped = stepping(model).schema.shaped
    return shaped(low.reshape(paths.shape[1:])), shaped(high.reshape(paths.shape[1:]))


def _futures(key: Array, model: Any, known: _Known, count: int) -> tuple[Array, Array]:
    """About `count` paths, (paths, steps, outputs), and which are not from a failed member."""
    if not isinstance(model, EnsembleModel):
        recent = _recent(model, model.residuals, known)
        errors = _draws(key, model.residuals, recent, known.padded_steps, count)
        return _paths(model, known, errors), jnp.ones(count, bool)
    members = len(model.members)

    def own(member: object, index: Array) -> tuple[Array, Array]:
        return _futures(random.fold(key, index), member, known, ceil_div(count, members))

    paths, used = parallel.each(own, model.members, jnp.arange(members))
    return lax.collapse(paths, 0, 2), (used & (model.votes[:, None] > 0)).ravel()


def _recent(model: SteppingModel, stored: Residuals, known: _Known) -> Residuals:
    """The latest errors of the first step of a free run, which `ahead` may predict otherwise."""
    u, y = known.tail_u, known.tail_y
    scored = present(y - model.ahead(u, y))
    latest = scored & (jnp.cumsum(scored) > scored.sum() - _RECENT)
    errors = y - model.in_windows(u, y, scored, 1)
    # If the model was trained on this past, it errs less there than it did on held-out rows.
    seen = average(jnp.abs(errors), scored & present(errors))
    optimism = jnp.maximum(average(jnp.abs(stored.errors), stored.real) * reciprocal(seen), 1)
    return residuals.kept(errors * optimism[None], latest)


def _draws(key: Array, stored: Residuals, recent: Residuals, steps: int, count: int) -> Array:
    """Errors for `count` paths by the stationary bootstrap: (steps, paths, outputs)."""
    is_recent = jnp.arange(count) < count * _RECENT_SHARE * recent.count / _RECENT
    rows = jnp.where(is_recent, recent.count, stored.count).astype(int)

    def advance(index: Array, time: Array) -> tuple[Array, Array]:
        jump, place = random.uniform(random.fold(key, time), (2, count))
        fresh = (time == 0) | (jump < 1 / _BLOCK)
        index = jnp.where(fresh, (place * rows).astype(int), index + 1) % rows
        return index, index

    indices = lax.scan(advance, jnp.zeros(count, int), jnp.arange(steps))[1]
    return jnp.concatenate([stored.errors, recent.errors])[indices + is_recent * len(stored.errors)]


def _paths(model: SteppingModel, known: _Known, errors: Array) -> Array:
    """Free runs with these errors added: (paths, steps, outputs). Padded steps are skipped."""
    u, y = known.u, known.y
    unknown = jnp.full(y.shape[1], jnp.nan, y.dtype)

    def disturbed(state: Array, inputs: Array, error: Array) -> tuple[Array, Array]:
        value = model.clipped(model.stepped(state, inputs, unknown)[1] + error).astype(y.dtype)
        return model.stepped(state, inputs, value)[0], value

    def advance(states: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        time, *row = now
        each = jax.vmap(disturbed, (0, None, 0))
        return lax.cond(time < known.steps, each, lambda s, _, error: (s, error), states, *row)

    states = jnp.tile(model.state_after(u[: len(y)], y), (errors.shape[1], 1))
    rows = jnp.arange(len(errors)), u[len(y) :], errors.astype(y.dtype)
    return lax.scan(advance, states, rows)[1].swapaxes(0, 1)
