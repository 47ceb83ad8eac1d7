"""Classification by the free energy of a top RBM that models features and labels together."""

import jax
import jax.numpy as jnp
from jax import Array

from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.data import convert
from jdbn.rbm.labels import MISSING, label_logits
from jdbn.rbm.model import RBM, states
from jdbn.rbm.padding import rowwise
from jdbn.rbm.stack import RBMStack, as_stack, pass_up, require_classes


@standard_promotion
def classify(model: RBM | RBMStack, v: Table) -> Array:
    """The label of least free energy for each row: the most probable under `classify_proba`.

    Args:
        model: A stack that was trained with labels, or an RBM with a `Softmax` visible layer.
        v: Rows of data with no label units, (rows, visible), or one row.

    Returns:
        A class for each row. Under `jit` or `vmap`, a row that holds NaN gets -1.

    >>> from jdbn.rbm import Softmax
    >>> w = jnp.array([[8.0], [0.0], [8.0]])  # the hidden unit ties the feature to the last label
    >>> params = RBM(w, jnp.array([0.0, 1.0, 0.0]), jnp.array([-12.0]), Softmax(classes=2))
    >>> classify(params, [[0], [1]]).tolist()
    [0, 1]
    """
    return _most_probable(*_checked(model, v))


@standard_promotion
def classify_proba(model: RBM | RBMStack, v: Table) -> Array:
    """The posterior of the label, `p(k | f) = softmax_k(-F(f, k))`, by the top RBM's free energy.

    It is exact given the top RBM's features `f`. In a stack, those are the means of one pass up.

    Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).

    Args:
        model: A stack that was trained with labels, or an RBM with a `Softmax` visible layer.
        v: Rows of data with no label units, (rows, visible), or one row.

    Returns:
        Probabilities, (rows, classes), or one row.

    >>> from jdbn.rbm import Softmax
    >>> params = RBM(jnp.zeros((3, 1)), jnp.zeros(3), jnp.zeros(1), Softmax(classes=2))
    >>> classify_proba(params, [1]).tolist()
    [0.5, 0.5]
    """
    return _posterior(*_checked(model, v))


def _checked(model: RBM | RBMStack, v: Table) -> tuple[RBMStack, Array]:
    stack = as_stack(model)
    require_classes(stack)
    rows = states("v", v, stack.scalers[0].scale)
    convert.table("v", rows.reshape(-1, rows.shape[-1]), training=False)
    return stack, rows


@rowwise
def _posterior(stack: RBMStack, v: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        features = stack.scalers[-1].apply(pass_up(None, stack, v)[-1])
        return jax.nn.softmax(label_logits(stack.top, features))


@rowwise
def _most_probable(stack: RBMStack, v: Array) -> Array:
    posterior = _posterior(stack, v)
    return jnp.where(jnp.isfinite(posterior).all(-1), posterior.argmax(-1), MISSING)
