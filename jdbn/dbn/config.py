"""The deep belief network: scale, pre-train, start from the linear model, and fine-tune."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.tree import all_finite, pytree, select, static
from jdbn.data.dataset import Data
from jdbn.dbn import gate, starts
from jdbn.dbn.finetune.plsr import PLSR
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.dbn.folds import Trial, cross_validated
from jdbn.dbn.pretrain import FanIn
from jdbn.learners.learner import without_derivatives
from jdbn.learners.network import Layer, Network
from jdbn.learners.network_model import Model
from jdbn.rbm import CD, Bernoulli, CDInfo, Gaussian

_WILDEST = 1e6  # in spreads: such a target is surely a slip, and its square could overflow


class _Tuned(NamedTuple):
    network: Network
    line: Layer  # the output layer that makes it the linear model of the whole pool
    infos: tuple[Any, ...]


@pytree
class DBNInfo:
    """How a fit went. Errors are RMSE in y's units, or error rates.

    Attributes:
        ok: Whether the data and every stage were sound.
        score: The plain error on every held-out row, from before it was trained on; with none,
            the training error. With no y, the first RBM's reconstruction error.
        linear: Whether the linear model was kept for every output.
        train_error: The training error after each step of fine-tuning.
        validation_error: The same on the validation rows.
        pretrain: Each layer's `CDInfo`.
        finetune: Each fine-tuner's own info.
    """

    ok: Array
    score: Array
    linear: Array
    train_error: Array
    validation_error: Array
    pretrain: tuple[CDInfo, ...]
    finetune: tuple[Any, ...]


@pytree
class DBN:
    """A stack of RBMs under a linear output layer.

    Attributes:
        hidden: The layers' widths, from the bottom up.
        pretrain: How each RBM is trained, or None for a random start.
        finetune: A fine-tuner, a tuple of them to run in order, or None.
        classes: The number of classes, labelled from zero, or None for regression.
        skip: Whether the output layer also sees the inputs, so that it contains the linear model
            and starts from it.
        gate: Whether each output keeps only as much of the network as clearly beats that model.
        robust: Whether to leave lone slips out of training, and to bound far inputs.
        visible: The first RBM's unit type. Bounded units, such as `Bernoulli` for images, see
            their inputs unstandardised, and higher RBMs then use `units` on both sides.
        units: The hidden unit type, whose mean is the activation function.
        initial: How weights are first drawn.
        augment: How virtual rows are added before each RBM, such as `LWDA`, or None.
        widths: Set by `jdbn.stack`: the real widths within `hidden`, zero for an absent layer.
    """

    hidden: tuple[int, ...] = static((16, 16))
    pretrain: CD | None = CD(epochs=2)
    finetune: Any = PLSR()
    classes: int | None = static(None)
    skip: bool = static(True)
    gate: bool = static(True)
    robust: bool = static(True)
    visible: Any = Gaussian()
    units: Any = Bernoulli()
    initial: Any = FanIn(bias=1.0)  # such biases spread the units' thresholds over the inputs
    augment: Any = None
    widths: Any = None

    def __post_init__(self) -> None:
        hidden = np.atleast_1d(self.hidden)
        if hidden.ndim != 1 or hidden.dtype.kind not in "iu" or hidden.min(initial=1) < 1:
            raise ValueError(f"hidden={self.hidden!r}: give one or more whole widths of at least 1")
        object.__setattr__(self, "hidden", tuple(hidden.tolist()))
        if self.classes is not None:
            checks.count("classes", self.classes, least=2)
        if not isinstance(self.pretrain, CD | None):
            raise ValueError(f"pretrain={self.pretrain!r}: give jdbn.CD(...) or None")
        for tuner in self.tuners:
            checks.plug_in("finetune", tuner, "tune")
        for name in ("visible", "units"):
            checks.plug_in(name, getattr(self, name), "init", "mean", "sample")
        checks.plug_in("initial", self.initial, "deviation")
        if self.augment is not None:
            checks.plug_in("augment", self.augment, "augment")

    @property
    def tuners(self) -> tuple[Any, ...]:
        """The fine-tuners, in order."""
        if isinstance(self.finetune, tuple | list):
            return tuple(self.finetune)
        return () if self.finetune is None else (self.finetune,)

    @property
    def cost(self) -> int:
        """About the number of weights, which `jdbn.sweep` uses to limit padding."""
        return int(np.dot((16, *self.hidden[:-1]), self.hidden))

    @staticmethod
    def padded(configs: list["DBN"]) -> list["DBN"]:
        """The configs at one padded size, for `jdbn.stack`."""
        if len({(config.hidden, config.widths is None) for config in configs}) == 1:
            return configs
        depth = max(len(config.hidden) for config in configs)
        # An absent layer must be wide enough to pass on the last real one.
        sizes = np.max([c.hidden + c.hidden[-1:] * (depth - len(c.hidden)) for c in configs], 0)
        real = [np.array(c.hidden if c.widths is None else c.widths) for c in configs]
        return [
            replace(config, hidden=sizes, widths=np.pad(widths, (0, depth - len(widths))))
            for config, widths in zip(configs, real, strict=True)
        ]

    def fit(self, key: Array, data: Data, init: Model | None = None) -> tuple[Model, DBNInfo]:
        """The learner's method. Users call `jdbn.fit`."""
        self._require_fit(data)
        config, data, init = without_derivatives((self, data, init))
        if init is None:
            model, sound, pretraining = starts.fresh(random.fold(key, 0), config, data)
        else:
            model, sound, pretraining = starts.resumed(init, config, data)
        ok = data.ok & jnp.array([info.ok for info in pretraining], bool).all()
        empty = jnp.zeros(0, data.x.dtype)
        if not data.y.size:
            score = pretraining[0].score if pretraining else jnp.zeros((), data.x.dtype)
            info = DBNInfo(ok, score, jnp.array(False), empty, empty, pretraining, ())
            return model.nan_unless(ok), info

        data = replace(model.scaled(data, self.robust), resumed=model.network.params[-1].b.size > 0)
        if self.robust:
            sound &= (jnp.abs(data.y) < _WILDEST).all(1)
        attempt = partial(config._attempt, key, model.network)
        if data.resumed or (self.gate and self.skip):
            trial, data = cross_validated(random.fold(key, -1), attempt, data, sound)
            network, outputs, linear = _gated(trial, model.network, data.keeping(sound))
        else:
            trial = attempt(data.keeping(sound))
            network, outputs, linear = trial.fit.network, trial.outputs, jnp.array(False)

        ok &= trial.ok & all_finite(network.params)
        train, validation = (
            jnp.concatenate([getattr(info, name, empty) for info in trial.fit.infos] + [empty])
            for name in ("train_error", "validation_error")
        )
        score = jnp.where(ok, data.error(outputs), jnp.inf)
        info = DBNInfo(ok, score, linear, train, validation, pretraining, trial.fit.infos)
        return replace(model, network=network).nan_unless(ok), info

    def _require_fit(self, data: Data) -> None:
        if not data.y.size and self.tuners:
            raise ValueError("y is None: to pre-train alone, use jdbn.DBN(finetune=None)")
        sizes = (data.x.shape[1], *self.hidden, data.y.shape[1])
        largest = max(*(a * b for a, b in pairwise(sizes)), len(data.x) * max(self.hidden))
        checks.size(f"A network of {sizes} units on {len(data.x):,} rows", largest, "narrow it")

    def _attempt(self, key: Array, start: Network, data: Data) -> Trial:
        """Run each fine-tuner. The baseline is the linear model, or `start` if it was trained."""
        network, line = (start, start) if data.resumed else starts.linear(start, data)
        baseline, outputs, infos = network(data.x), None, ()
        for index, tuner in enumerate(self.tuners, 1):
            # Only the last stage may train on the rows that judge the ones before it.
            own = data if index == len(self.tuners) else replace(data, validation_fraction=None)
            network, info = tuner.tune(random.fold(key, index), network, own)
            outputs = getattr(info, "outputs", None)
            infos += (replace(info, outputs=None) if isinstance(info, TuneInfo) else info,)
        ok = jnp.array([info.ok for info in infos], bool).all()
        outputs = network(data.x) if outputs is None else outputs
        return Trial(_Tuned(network, line.params[-1], infos), outputs, baseline, ok)


def _gated(trial: Trial, start: Network, data: Data) -> tuple[Network, Array, Array]:
    """The network that the held-out rows support, its outputs, and whether it is linear."""
    (network, line, _), outputs, baseline, _ = trial
    if data.resumed:
        # A few rows leave none to hold out. Training rows judge only if the caller asked for that.
        judged = data.validation.any() | (data.validation_fraction == 0)
        keep = judged & gate.clearly_better(outputs, baseline, data)
        return *select(keep, (network, outputs), (start, baseline)), jnp.array(False)
    share = gate.shares(outputs, baseline, data)
    both = (network.params[-1], outputs), (line, baseline)
    head, outputs = jax.tree.map(lambda new, old: share * new + (1 - share) * old, *both)
    return network.with_head(head), outputs, ~share.any()
