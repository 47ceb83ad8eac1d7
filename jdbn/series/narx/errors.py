"""Which one-step errors a `NARX` keeps for `forecast_interval`."""

import jax
from jax import lax

from jdbn import parallel
from jdbn.core.tree import select
from jdbn.learners.model import WrapperModel
from jdbn.learners.network_model import NetworkModel
from jdbn.many.ensemble import EnsembleModel
from jdbn.series import residuals
from jdbn.series.narx.model import NARXModel
from jdbn.series.narx.table import LagTable
from jdbn.series.record import Record
from jdbn.series.residuals import Residuals


@jax.jit(static_argnums=3)
def sample(model: NARXModel, record: Record, table: LagTable, tuned: bool) -> Residuals:
    """The errors of held-out rows if there are enough, and otherwise those of every row.

    Rows that the caller named were never trained on. Rows that were drawn are trained on in the
    end, so their errors are those that the learner kept from before. These do not describe a model
    that was then `tuned` on free runs, nor one whose forecasts fall back on the linear model.
    """
    with jax.default_matmul_precision("highest"):
        errors = record.y - model.step(*model.pasts(record.x, record.y), free=True)
    if table.validation_fraction is None:
        return residuals.held_or_all(errors, table)
    every = residuals.kept(errors, table.refit_weights)
    held = None if tuned else _before_refit(model.model)
    if held is None:
        return every
    fallback = False if model.fallback is None else model.fallback > 0
    return select((held.count < residuals.FEWEST) | fallback, every, held)


def _before_refit(model: object) -> Residuals | None:
    """The validation errors that a learner's model kept, pooled over an ensemble's members."""
    if isinstance(model, NetworkModel):
        return model.held_out
    # A wrapper with a `predict` of its own may have changed the units of y.
    if isinstance(model, WrapperModel) and type(model).predict is WrapperModel.predict:
        return _before_refit(model.model)
    if not isinstance(model, EnsembleModel) or len(model.members.groups) > 1:
        return None
    each = parallel.each(_before_refit, model.members)
    if each is None:
        return None
    return residuals.kept(
        lax.collapse(each.errors, 0, 2), (each.real * model.votes[:, None]).ravel()
    )
