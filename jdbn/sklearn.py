"""The scikit-learn face: `DBNRegressor` and `DBNClassifier`. It needs the extra `jdbn[sklearn]`."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jdbn import api
from jdbn.core.types import Table
from jdbn.data import convert, frames
from jdbn.data.dataset import VALIDATION
from jdbn.data.reader import TableReader
from jdbn.dbn.config import DBN
from jdbn.learners.learner import Config, as_learner
from jdbn.learners.wrapper import with_settings
from jdbn.many.stacking import trim_fit

__all__ = ["DBNClassifier", "DBNRegressor"]

# A grid's networks are padded to these sizes. On a small table, a padded fit costs tens of
# milliseconds more, and a compilation costs seconds.
_WIDTH_CLASSES, _LEAST_DEPTH = (32, 64), 2
_SMALL_TABLE = 5_000  # rows
# jdbn refuses NaN itself unless the learner takes gaps, and its error names the remedy.
_NUMBERS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class _Estimator(BaseEstimator):
    def __init__(
        self,
        hidden: tuple[int, ...] | None = None,
        *,
        config: Config | None = None,
        validation: float = VALIDATION,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.hidden = hidden
        self.config = config
        self.validation = validation
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The arguments, and if `deep` the settings of `config`, such as `config__hidden`."""
        params = super().get_params(deep)
        if deep:
            params |= dict(_settings("config", DBN() if self.config is None else self.config))
        return params

    def set_params(self, **params: Any) -> Self:
        """Set arguments, or settings within `config`, such as `config__finetune__penalty`."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith("config__")}
        super().set_params(**params)
        for name in sorted(nested, key=len):  # a config before the settings within it
            config = DBN() if self.config is None else self.config
            self.config = _with_setting(config, name.split("__")[1:], nested[name])
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self.config, "takes_gaps", False)
        return tags

    def _validated(self, x: Any, y: Any, **y_options: Any) -> tuple[Any, Any]:
        """x and y as arrays. A frame with categories stays a frame, for the schema to encode."""
        if not frames.has_words(x):
            x, y = validate_data(self, x, y, **_NUMBERS, **y_options)
            return x, y
        y = validate_data(self, y=y, **y_options)  # first, since it forgets the names of x
        return validate_data(self, x, skip_check_array=True), y

    def _learner(self) -> Config:
        config = DBN() if self.config is None else self.config
        if not isinstance(as_learner(config).reader, TableReader):
            raise ValueError("config reads a series, whose rows must stay in order: use jdbn.fit")
        return config if self.hidden is None else with_settings(config, {"hidden": self.hidden})

    def _fit(self, config: Config, x: Any, y: Any, weights: Any) -> Self:
        if isinstance(self.validation, tuple | list) or np.ndim(self.validation):
            raise ValueError("validation must be a fraction: to name the rows, use jdbn.fit")
        weights = 1.0 if weights is None else weights
        weights = np.full(len(x), weights) if np.isscalar(weights) else weights
        if not np.any(convert.numeric("sample_weight", weights)):
            raise ValueError("sample_weight is zero for every row: give some a positive weight")
        weights = convert.row_weights("sample_weight", weights, len(x))
        key = jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))
        fit = partial(api.fit, key, x, y, weights=weights, validation=self.validation)
        if self.hidden is not None and isinstance(config, DBN) and len(x) <= _SMALL_TABLE:
            self.model_, self.info_ = trim_fit(*fit(_in_width_class(config)), len(config.hidden))
        else:
            self.model_, self.info_ = fit(config)
        return self

    def _apply(self, method: Callable[..., jax.Array], table: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        encodes = self.model_.schema.levels is not None
        x: Any = validate_data(self, table, reset=False, skip_check_array=encodes, **_NUMBERS)
        return np.asarray(method(self.model_, x))


class DBNRegressor(RegressorMixin, _Estimator):
    """A deep belief network, or any other learner, for one target or many.

    On at most 5,000 rows, values of `hidden` share a compilation: one or two layers of up to 32
    units are padded to (32, 32), and those of up to 64 to (64, 64). Deeper networks keep their
    depth, and `model_` is not padded. Widths that you set in `config` each compile, and then fit
    faster. With `config=jdbn.Impute()`, X may hold NaN.

    Both estimators pass `check_estimator`, except `check_sample_weight_equivalence_on_dense_data`.
    That asks a weight of two to equal a repeated row, but validation rows are drawn at random.

    Args:
        hidden: The layers' widths, in place of those of `config`.
        config: Any learner of a table; by default, `jdbn.DBN()`.
        validation: The fraction of the rows that chooses when to stop.
        random_state: A seed, a `RandomState` or None.

    Attributes:
        model_: The fitted model, for `jdbn.save` and `jdbn.features`.
        info_: The fit's info.

    >>> import jdbn
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> DBNRegressor(config=jdbn.RBF()).fit(x, np.sin(x[:, 0])).predict([[1.0]]).round(2)
    array([0.84])
    """

    def fit(self, X: Any, y: Any, sample_weight: Table | None = None) -> Self:
        """Fit to the rows of X, with y of shape (rows,) or (rows, outputs)."""
        x, y = self._validated(X, y, multi_output=True, y_numeric=True)
        config = self._learner()
        if as_learner(config).classes:
            raise ValueError("config has classes: use DBNClassifier")
        return self._fit(config, x, convert.numeric("y", y), sample_weight)

    def predict(self, X: Table) -> np.ndarray:
        """Predictions in y's units and shape."""
        return self._apply(api.predict, X).astype(float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class DBNClassifier(ClassifierMixin, _Estimator):
    """The classifier, with the arguments of `DBNRegressor`. Labels may be of any kind.

    It sets the `classes` of `config` itself.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.

    >>> import jdbn
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> signs = np.where(x[:, 0] > 0, "plus", "minus")
    >>> DBNClassifier(config=jdbn.RBF()).fit(x, signs).predict([[1.0]]).tolist()
    ['plus']
    """

    def fit(self, X: Any, y: Any, sample_weight: Table | None = None) -> Self:
        """Fit to the rows of X and their labels y."""
        x, y = self._validated(X, y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has only one class: a classifier needs at least two")
        config = with_settings(self._learner(), {"classes": len(classes)})
        self._fit(config, x, labels, sample_weight)
        self.classes_ = classes
        return self

    def predict(self, X: Table) -> np.ndarray:
        """The likeliest label of each row."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Table) -> np.ndarray:
        """Each class's probability: (rows, classes)."""
        chances = self._apply(api.predict_proba, X).astype(float)
        return chances / chances.sum(1, keepdims=True)  # to sum to one in float64 too


def _settings(prefix: str, config: object) -> Iterator[tuple[str, object]]:
    """Each field of a config, and of the configs within it, under scikit-learn's name for it."""
    for field in fields(config) if is_dataclass(config) else ():
        name, value = f"{prefix}__{field.name}", getattr(config, field.name)
        yield name, value
        yield from _settings(name, value)


def _with_setting(config: Any, path: list[str], value: object) -> Any:
    """A frozen config with the field at `path` replaced."""
    name, *rest = path
    if rest and hasattr(config, name):
        return replace(config, **{name: _with_setting(getattr(config, name), rest, value)})
    if not is_dataclass(config):
        raise ValueError(f"{config!r} has no setting {name!r}")
    return with_settings(config, {name: value})


def _in_width_class(config: DBN) -> DBN:
    """`config` padded to one of a few sizes if it is small, so that a grid shares compilations."""
    hidden = config.hidden
    if max(hidden) > _WIDTH_CLASSES[-1]:
        return config
    width = next(size for size in _WIDTH_CLASSES if size >= max(hidden))
    # Both ends of the class are given, so that the largest network gets masks as the others do.
    ends = (1,), (width,) * max(len(hidden), _LEAST_DEPTH)
    return DBN.padded([config, *map(config.with_hidden, ends)])[0]
