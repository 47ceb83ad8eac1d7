"""How much of a network to prefer to its baseline, judged on rows that neither was trained on."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.numerics import average, capped_weights, effective_rows
from jdbn.data.dataset import Data

# Thresholds on twice the log likelihood ratio, which under chance is χ² with one degree of freedom.
_SLIGHT = 2.0  # Akaike's price of one more parameter
_CLEAR = 5.0  # a gain by chance passes it once in a hundred
_DECISIVE = 60.0  # so far beyond chance that more folds would only refine the score
_WIDE = 3  # times the evidence: with more inputs than rows, ridge swings from fold to fold
# Effective held-out rows. These give an RMSE to about 8 %, and to 13 % where the verdict is sure.
_ENOUGH, _FEWEST = 40, 15
_SHARES = np.linspace(0, 1, 11)  # the loss is flat near its least, so tenths are fine enough


def settled(outputs: Array, baseline: Array, data: Data) -> Array:
    """Whether more validation rows would be unlikely to change the verdict.

    Rows count by their share of the baseline's loss: if rare events dominate it, few rows count.
    Evidence between `_CLEAR` and that threshold times the strictness calls for more rows too.
    """
    loss, every = data.loss, data.weights + data.validation
    deviances = loss.deviances(baseline, data.y)
    parts = deviances * loss.without_outliers(deviances.sum(1), every)[:, None]
    rows = effective_rows(parts) * (data.validation > 0).sum() / (every > 0).sum()
    evidence = _evidence(outputs, baseline, data)
    enough = rows >= jnp.where(evidence > _DECISIVE * _strictness(data), _FEWEST, _ENOUGH)
    promising = (evidence > _CLEAR) & (evidence <= _CLEAR * _strictness(data))
    return ((enough & ~promising) | (rows == 0)).all()


def clearly_better(outputs: Array, baseline: Array, data: Data) -> Array:
    """Whether the outputs together beat the baseline by more than chance."""
    return _evidence(outputs, baseline, data).sum() > _CLEAR * _strictness(data)


def shares(outputs: Array, baseline: Array, data: Data) -> Array:
    """For each output, the best `share` in `baseline + share · (outputs - baseline)`.

    It is zero unless that clearly beats the baseline, and one unless it beats the network.
    """
    weights, rows = _compared_rows(outputs, baseline, data)
    grid = jnp.asarray(_SHARES, outputs.dtype)
    losses = lax.map(lambda s: _losses(baseline + s * (outputs - baseline), data, weights), grid)
    over_baseline, over_network = rows * data.loss.base.gain(
        losses.min(0), losses[np.array([0, -1])]
    )
    best = jnp.where(over_network > _SLIGHT, grid[losses.argmin(0)], 1)
    return jnp.where(over_baseline > _CLEAR * _strictness(data), best, 0)


def _evidence(outputs: Array, baseline: Array, data: Data) -> Array:
    """For each output, twice the log likelihood ratio to the baseline on the validation rows."""
    weights, rows = _compared_rows(outputs, baseline, data)
    return rows * data.loss.base.gain(*(_losses(one, data, weights) for one in (outputs, baseline)))


def _strictness(data: Data) -> Array:
    """The factor on the thresholds."""
    wide = data.x.any(0).sum() > (data.weights + data.validation > 0).sum()
    return data.evidence_factor * jnp.where(wide, _WIDE, 1)


def _losses(outputs: Array, data: Data, weights: Array) -> Array:
    return average(data.loss.deviances(outputs, data.y), weights)


def _compared_rows(outputs: Array, baseline: Array, data: Data) -> tuple[Array, Array]:
    """The validation weights, less the outliers that both miss, and their effective number."""
    loss = data.loss
    new, old = (loss.deviances(one, data.y) for one in (outputs, baseline))
    weights = loss.without_outliers(
        jnp.minimum(new.sum(1), old.sum(1)), capped_weights(data.eval_weights)
    )
    return weights, loss.base.sample_size(old, weights)
