"""What a model of a series must have, for the functions of `jdbn.series` to take it."""

from collections.abc import Callable
from typing import Any, Protocol, cast

import jax
import numpy as np
from jax import Array

from jdbn import parallel
from jdbn.core.types import Values
from jdbn.many.ensemble import EnsembleModel
from jdbn.series.reading import SeriesSchema
from jdbn.series.residuals import Residuals


class SeriesModel(Protocol):
    """A fitted model of a series. Its methods take tables of u and y, with NaN in their gaps.

    A table may be padded with a gap at its end, which must not change the rows before it.

    `schema` and `outputs` may be fields that hold `record.schema` and `record.outputs`. Only a
    `horizon` and `forecast_interval` need `in_windows`.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> model.needs_past, model.outputs.inputs
    (True, 1)
    """

    @property
    def schema(self) -> SeriesSchema:
        """The number and names of the inputs, and whether y was 1-D."""
        ...

    @property
    def outputs(self) -> SeriesSchema:
        """The number and names of the outputs."""
        ...

    @property
    def dtype(self) -> np.dtype:
        """The precision that it was fitted in."""
        ...

    @property
    def needs_past(self) -> bool:
        """Whether a prediction needs earlier values of y."""
        ...

    @property
    def input_ages(self) -> range:
        """How many steps old the values of u are that a step reads."""
        ...

    def require_start(self, u: Values, y: Values) -> None:
        """Raise `ValueError` if a free run over the rows of u cannot start from y."""
        ...

    def shortened(self, u: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Arguments for which `continued` gives the same run, with a past of fixed length.

        A growing history then compiles nothing anew. It is also right to return u and y unchanged.
        """
        ...

    def ahead(self, u: Array, y: Array, steps: int | Array = 1, hold: bool = False) -> Array:
        """Each row predicted from the y that was known `steps` rows before, or NaN.

        `steps` is traced if it exceeds one. If `hold`, u too is known only until then, and keeps
        its last value.
        """
        ...

    def in_windows(self, u: Array, y: Array, free: Array, horizon: int) -> Array:
        """Each `free` row's value in consecutive free runs of `horizon` steps."""
        ...

    def continued(self, u: Array, y: Array, steps: Array) -> Array:
        """The free run over the rows of `u` that follow `y`; NaN once it has diverged.

        The rows after its first `steps` are padding, and may be given any value.
        """
        ...


class SteppingModel(SeriesModel, Protocol):
    """A model of a series that can also be run one row at a time, from a state vector.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=2))
    >>> model.state_after(np.zeros((100, 0)), y[:, None]).shape
    (2,)
    """

    @property
    def residuals(self) -> Residuals | None:
        """The one-step errors that `forecast_interval` resamples, from `residuals.kept`."""
        ...

    def clipped(self, y: Array) -> Array:
        """y, (..., outputs), within the bounds on its outputs. `jdbn.Model` has none."""
        ...

    def state_after(self, u: Array, y: Array) -> Array:
        """The state vector for the row that follows these tables, which have equal lengths.

        Its size must not depend on their length.
        """
        ...

    def stepped(self, state: Array, u: Array, y: Array) -> tuple[Array, Array]:
        """The next state, and the prediction of this row, (outputs,).

        u is (inputs,). y is (outputs,): measurements that correct the next state, or NaN. The
        prediction must not depend on their values, though it may on whether there are any.
        """
        ...


def leading(model: Any) -> SeriesModel:
    """`model` itself, or the first members of an ensemble, to read their statics from."""
    while isinstance(model, EnsembleModel):
        model = model.members.groups[0]
    if not hasattr(model, "continued"):
        hint = "fit returns (model, info)" if isinstance(model, tuple) else "fit it with jdbn.NARX"
        raise ValueError(f"{type(model).__name__} is not a model of a series: {hint}")
    return model


def stepping(model: object) -> SteppingModel:
    """`leading`, for a model that must be a `SteppingModel`."""
    own = leading(model)
    if not (hasattr(own, "state_after") and hasattr(own, "stepped")):
        raise ValueError(
            f"{type(own).__name__} cannot be run one row at a time: give it the methods "
            "state_after and stepped of jdbn.series.SteppingModel"
        )
    return cast(SteppingModel, own)


def mean(function: Callable[[SeriesModel], Array], model: object) -> Array:
    """`function` of a `SeriesModel`, or its mean over an ensemble of them."""
    if isinstance(model, EnsembleModel):
        return model.combined(parallel.each(lambda m: mean(function, m), model.members))
    with jax.default_matmul_precision("highest"):
        return function(leading(model))
