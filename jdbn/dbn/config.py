"""The deep belief network: scale, pre-train, start from the linear model, and fine-tune."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.tree import all_finite, pytree, select, static
from jdbn.core.types import Values
from jdbn.data import losses
from jdbn.data.dataset import Data
from jdbn.data.losses import Loss
from jdbn.dbn import gate, starts
from jdbn.dbn.augment import Augmentation
from jdbn.dbn.auto import AutoCD
from jdbn.dbn.encode import Encoding, Fitted
from jdbn.dbn.finetune.plsr import PLSR
from jdbn.dbn.finetune.protocol import FineTuner, TuneInfo
from jdbn.dbn.folds import Trial, cross_validated
from jdbn.dbn.pretrain import FanIn, Initialiser, StackConfig
from jdbn.dbn.starts import DBNModel
from jdbn.learners.learner import Learner
from jdbn.learners.network import Layer, Network
from jdbn.learners.network_model import trainable_targets
from jdbn.learners.running import without_derivatives
from jdbn.rbm import CD, Bernoulli, CDInfo, Gaussian, Units

_TYPICAL_INPUTS = 16  # stands in for the number of inputs in `cost`, which is asked before any data


class _Tuned(NamedTuple):
    network: Network
    line: Layer  # the output layer that makes it the linear model of the refit rows
    infos: tuple[Info, ...]


@pytree
class DBNInfo(Info):
    """How a fit went. Errors are the loss's score: by default RMSE in y's units, or error rates.

    Attributes:
        ok: Whether the data and every stage were finite.
        score: The plain error on every held-out row, from before it was trained on; with none,
            the training error. With no y, the first RBM's reconstruction error.
        linear: Whether the linear model was kept for every output.
        train_error: The training error after each step of fine-tuning.
        validation_error: The same on the validation rows.
        pretrain: Each layer's `CDInfo`.
        finetune: Each fine-tuner's own info.
    """

    linear: Array
    train_error: Array
    validation_error: Array
    pretrain: tuple[CDInfo, ...]
    finetune: tuple[Info, ...]


@pytree
class DBN(Learner):
    """A deep belief network: a stack of RBMs under a linear output layer.

    `h_k = mean(h_{k-1} W_k + b_k)` from the scaled inputs `h_0`, and `y = [h_top, h_0] W + b`. The
    hidden layers are pre-trained without labels, and then all are fine-tuned. Qiao, Wang, Li and
    Li, "A deep belief network with PLSR for nonlinear system modeling" (2018).

    Inputs are scaled by their median and their 5 to 95 % range, and targets by their median and
    their spread about it. Repeated rows are merged into one with their total weight, except rows of
    a few discrete values, which agree by chance.

    Each RBM is trained on standardised inputs, and the standardisation is then folded into its
    weights. Without that, and with small first weights, the upper features of real-valued data
    become nearly constant.

    The gate makes each output `linear + share · (network - linear)`, with the share of least
    held-out loss. The share is zero unless twice the log likelihood ratio to the linear model
    exceeds 5, and one unless it beats the whole network by 2. With more inputs than rows, it asks
    three times the evidence. The fit is repeated on up to six disjoint folds, until 40 effective
    rows have been held out, or 15 if the verdict is beyond doubt. A row counts by its share of the
    linear model's loss, so rare events and heavy weights call for more folds. The network that
    gained most on its own fold is kept.

    With `robust`, a lone far input is still trained on if the target of its row stands out too.
    `model.box` keeps each input's range, and the first layer sees `3 asinh(z / 3)` of the scaled
    inputs z, which shortens long tails.

    Attributes:
        hidden: The layers' widths, from the bottom up.
        pretrain: How each RBM is trained, or None for a random start. The default, `AutoCD`, is
            two epochs unless there are `unlabelled` rows to learn from.
        finetune: A fine-tuner, a tuple of them to run in order, or None.
        classes: The number of classes, labelled from zero, or None for regression.
        skip: Whether the output layer also sees the inputs, so that it contains the linear model
            and starts from it.
        gate: Whether each output keeps only as much of the network as clearly beats that model.
        robust: Whether to leave isolated outliers out of training, and to bound far inputs.
        visible: The first RBM's unit type. Bounded units, such as `Bernoulli` for images, see
            their inputs unstandardised, and higher RBMs then use `units` on both sides.
        units: The hidden unit type, whose mean is the activation function.
        initial: How weights are first drawn.
        augment: How virtual rows are added before each RBM, such as `LWDA`, or None.
        widths: Set by `jdbn.stack`: the real widths within `hidden`, zero for an absent layer.
        loss: What fine-tuning lowers, such as `Huber()` or `Quantile(0.9)`. By default it is
            squared error, or cross-entropy for classes.
        encode: What turns the scaled inputs into those of the network, such as `Bins(8)`, or None.

    >>> DBN(hidden=(32, 16), pretrain=CD(epochs=10), classes=3)
    DBN(hidden=(32, 16), pretrain=CD(), classes=3)
    """

    hidden: tuple[int, ...] = static((16, 16))
    pretrain: CD | None = AutoCD()
    finetune: FineTuner | tuple[FineTuner, ...] | None = PLSR()
    classes: int | None = static(None)
    skip: bool = static(True)
    gate: bool = static(True)
    robust: bool = static(True)
    visible: Units = Gaussian()
    units: Units = Bernoulli()
    initial: Initialiser = FanIn(bias=1.0)  # spreads the units' thresholds over the inputs
    augment: Augmentation | None = None
    widths: Values | None = None
    loss: Loss | None = None
    encode: Encoding | None = None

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
        if self.encode is not None:
            checks.plug_in("encode", self.encode, "fit")
            if self.stack_config.bounds:
                raise ValueError("encode gives unbounded features: use visible=Gaussian()")
        losses.require_suitable(self.loss, self.classes)

    @classmethod
    def like(cls, model: object) -> Self:
        """The default config with the widths, skip path and units of a fitted model."""
        network = getattr(model, "network", None)
        if not isinstance(network, Network) or not network.units:
            raise ValueError(f"init is {type(model).__name__}: give a model that a DBN returned")
        hidden = tuple(layer.b.shape[-1] for layer in network.params[:-1])
        encode = None if (encoder := getattr(model, "encoder", None)) is None else Fitted(encoder)
        return cls(hidden, skip=network.skip, units=network.units[0], encode=encode)

    @property
    def pads_rows(self) -> bool:
        """Unless a fine-tuner, augmentation or encoding of the user's does not set it."""
        parts = (part for part in (*self.tuners, self.augment, self.encode) if part is not None)
        return all(getattr(part, "pads_rows", False) for part in parts)

    @property
    def stack_config(self) -> StackConfig:
        """The settings of pre-training."""
        units = self.visible, self.units
        return StackConfig(self.pretrain, *units, self.initial, self.augment, self.hidden)

    @property
    def tuners(self) -> tuple[FineTuner, ...]:
        """The fine-tuners, in order."""
        if isinstance(self.finetune, tuple | list):
            return tuple(self.finetune)
        return () if self.finetune is None else (self.finetune,)

    @property
    def cost(self) -> int:
        """About the number of weights, which `jdbn.sweep` uses to limit padding."""
        return int(np.dot((_TYPICAL_INPUTS, *self.hidden[:-1]), self.hidden))

    def with_hidden(self, hidden: tuple[int, ...]) -> Self:
        return replace(self, hidden=hidden, widths=None)

    @classmethod
    def padded(cls, configs: list[Self]) -> list[Self]:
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

    def fit(self, key: Array, data: Data) -> tuple[DBNModel, DBNInfo]:
        self._require_fit(data)
        config, data = without_derivatives((self, data))
        empty = config.empty_network(data.x.dtype)
        start = starts.fresh(random.fold(key, 0), config.stack_config, config.encode, empty, data)
        return config._tuned(key, data, *start)

    def resume(self, key: Array, data: Data, init: DBNModel) -> tuple[DBNModel, DBNInfo]:
        self._require_fit(data)
        self._require_like(init)
        config, data, init = without_derivatives((self, data, init))
        return config._tuned(key, data, *starts.resumed(init, data), ())

    def empty_network(self, dtype: np.dtype) -> Network:
        """A network with this config's masks and paths, and no layers yet."""
        masks = None
        if self.widths is not None:
            sizes = enumerate(self.hidden)
            masks = tuple((jnp.arange(n) < self.widths[i]).astype(dtype) for i, n in sizes)
        return Network((), (), masks, self.skip, self.robust and not self.stack_config.bounds)

    def _tuned(
        self,
        key: Array,
        data: Data,
        model: DBNModel,
        inliers: Array,
        pretraining: tuple[CDInfo, ...],
    ) -> tuple[DBNModel, DBNInfo]:
        """Fine-tune `model` on the inliers, and keep as much of the result as the gate allows."""
        ok = data.ok & jnp.array([info.ok for info in pretraining], bool).all()
        empty = jnp.zeros(0, data.x.dtype)
        if not data.y.size:
            score = pretraining[0].score if pretraining else jnp.zeros((), data.x.dtype)
            info = DBNInfo(ok, score, jnp.array(False), empty, empty, pretraining, ())
            return model.nan_unless(ok), info

        x = data.x
        data = replace(model.scaled(data, self.robust), resumed=model.network.params[-1].b.size > 0)
        if self.robust:
            inliers &= trainable_targets(data)
        attempt = partial(self._attempt, key, model.network)
        if data.resumed or (self.gate and self.skip):
            trial, data = cross_validated(random.fold(key, -1), attempt, data, inliers)
            network, outputs, linear = _gated(trial, model.network, data.restricted_to(inliers))
        else:
            trial = attempt(data.restricted_to(inliers))
            network, outputs, linear = trial.fit.network, trial.outputs, jnp.array(False)

        ok &= trial.ok & all_finite(network.params)
        train, validation = (
            jnp.concatenate([getattr(info, name, empty) for info in trial.fit.infos] + [empty])
            for name in ("train_error", "validation_error")
        )
        score = jnp.where(ok, data.error(outputs), jnp.inf)
        info = DBNInfo(ok, score, linear, train, validation, pretraining, trial.fit.infos)
        tuned = replace(model, network=network).calibrated(x, data, outputs, inliers)
        if data.resumed and jax.tree.structure(tuned) == jax.tree.structure(model):
            # A network that comes back unchanged keeps what it knew of its own training rows.
            tuned = select((network.params[-1].w == model.network.params[-1].w).all(), model, tuned)
        return tuned.nan_unless(ok), info

    def _require_fit(self, data: Data) -> None:
        if not data.y.size and self.tuners:
            raise ValueError("y is None: to pre-train alone, use jdbn.DBN(finetune=None)")
        sizes = (data.x.shape[1], *self.hidden, data.y.shape[1])
        largest = max(*(a * b for a, b in pairwise(sizes)), len(data.x) * max(self.hidden))
        checks.size(f"A network of {sizes} units on {len(data.x):,} rows", largest, "narrow it")

    def _require_like(self, init: DBNModel) -> None:
        found = self.like(init)
        agree = {
            "hidden": self.hidden == found.hidden,
            "skip": self.skip == found.skip,
            "units": type(self.units) is type(found.units),
            "encode": (self.encode is None) == (found.encode is None),
        }
        for name in (name for name, same in agree.items() if not same):
            raise ValueError(
                f"the config has {name}={getattr(self, name)}, but init has {getattr(found, name)}:"
                " give the widths, skip, units and encode that it was trained with, or no config"
            )

    def _attempt(self, key: Array, start: Network, data: Data) -> Trial[_Tuned]:
        """Run each fine-tuner. The baseline is the linear model, or `start` if it was trained."""
        network, line = (start, start) if data.resumed else starts.linear(start, data)
        baseline, outputs, infos = network(data.x), None, ()
        for index, tuner in enumerate(self.tuners, 1):
            # Only the last stage may train on the rows that validate the ones before it.
            own = data if index == len(self.tuners) else replace(data, validation_fraction=None)
            network, info = tuner.tune(random.fold(key, index), network, own)
            outputs = getattr(info, "outputs", None)
            infos += (replace(info, outputs=None) if isinstance(info, TuneInfo) else info,)
        ok = jnp.array([info.ok for info in infos], bool).all()
        outputs = network(data.x) if outputs is None else outputs
        return Trial(_Tuned(network, line.params[-1], infos), outputs, baseline, ok)


def _gated(trial: Trial[_Tuned], start: Network, data: Data) -> tuple[Network, Array, Array]:
    """The network that the held-out rows support, its outputs, and whether it is linear."""
    (network, line, _), outputs, baseline, _ = trial
    if data.resumed:
        # A few rows leave none to hold out. Training rows decide only if the caller asked for that.
        decidable = data.validation.any() | (data.validation_fraction == 0)
        keep = decidable & gate.clearly_better(outputs, baseline, data)
        return *select(keep, (network, outputs), (start, baseline)), jnp.array(False)
    share = gate.shares(outputs, baseline, data)
    both = (network.params[-1], outputs), (line, baseline)
    head, outputs = jax.tree.map(lambda new, old: share * new + (1 - share) * old, *both)
    return network.with_head(head), outputs, ~share.any()
