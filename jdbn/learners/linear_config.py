"""`Linear`: the best linear model, as a learner of its own."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.tree import all_finite, pytree, static, take
from jdbn.data import losses
from jdbn.data.dataset import Data
from jdbn.data.losses import Loss
from jdbn.learners.inputs import scaled_model
from jdbn.learners.learner import Learner
from jdbn.learners.linear import linear_models
from jdbn.learners.network import Network
from jdbn.learners.network_model import NetworkModel, trainable_targets
from jdbn.learners.running import without_derivatives


@pytree
class Linear(Learner):
    """Ridge regression, or logistic regression for classes. It needs no tuning.

    Ridge takes each output's penalty by leave-one-out, and logistic regression takes its penalty by
    the evidence. It is the model that a `DBN` starts from, and `NARX(Linear())` is ARX.

    Attributes:
        classes: The number of classes, labelled from zero, or None for regression.
        robust: Whether to leave isolated outliers out of training, and to bound far inputs.
        loss: What it lowers, such as `Huber()` or `Quantile(0.9)`; by default, squared error.

    >>> import jax, jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = jdbn.fit(jax.random.key(0), x, 2 * x + 1, Linear())
    >>> round(float(jdbn.predict(model, 5.0)), 2)
    11.0
    """

    classes: int | None = static(None)
    robust: bool = static(True)
    loss: Loss | None = None

    pads_rows = True

    def __post_init__(self) -> None:
        if self.classes is not None:
            checks.count("classes", self.classes, least=2)
        losses.require_suitable(self.loss, self.classes)

    def fit(self, key: Array, data: Data) -> tuple[NetworkModel[Network], Info]:
        if not data.y.size:
            raise ValueError("y is None: a linear model needs targets")
        data = without_derivatives(data)
        model, inliers = scaled_model(Network((), (), None, False, False), data, self.robust)
        scaled = model.scaled(data, self.robust)
        if self.robust:
            inliers &= trainable_targets(scaled)
        lines = linear_models(scaled.restricted_to(inliers))
        outputs, network = take(lines, 0)(scaled.x), model.network.with_params((take(lines, 1),))
        ok = data.ok & all_finite(lines)
        model = replace(model, network=network).calibrated(data.x, scaled, outputs, inliers)
        return model.nan_unless(ok), Info(ok, jnp.where(ok, scaled.error(outputs), jnp.inf))
