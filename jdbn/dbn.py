"""The deep belief network: scale, pre-train, start from the linear model, and fine-tune."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import checks, random, scaling
from jdbn.data import Data
from jdbn.finetune.plsr import PLSR
from jdbn.finetune.protocol import TuneInfo
from jdbn.gate import clearly_better
from jdbn.linear import linear_models
from jdbn.loss import average
from jdbn.model import Model, target_scaler
from jdbn.network import Layer, Network
from jdbn.pretrain import FanIn, pretrain
from jdbn.rbm import CD, Bernoulli, CDInfo, Gaussian
from jdbn.tree import all_finite, cast, pytree, select, static, take


@pytree
class DBNInfo:
    """How a fit went. Errors are RMSE in y's units, or error rates.

    Attributes:
        ok: Whether the data and every stage were sound.
        score: The model's error on the validation rows, before they were trained on; with no
            validation rows, its training error. With no y, the first RBM's reconstruction error.
        linear: Whether the network did not clearly beat the linear model, which was kept instead.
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
        gate: Whether to return that linear model unless the network clearly beats it.
        robust: Whether to tame wild inputs, and to weigh down wild rows and targets.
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
    initial: Any = FanIn()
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
        if not data.y.size and self.tuners:
            raise ValueError("y is None: to pre-train alone, use jdbn.DBN(finetune=None)")
        model, pretraining = self._pretrained(random.fold(key, 0), data, init)
        ok = data.ok & jnp.array([info.ok for info in pretraining], bool).all()
        empty = jnp.zeros(0, data.x.dtype)
        if not data.y.size:
            score = pretraining[0].score if pretraining else jnp.zeros((), data.x.dtype)
            info = DBNInfo(ok, score, jnp.array(False), empty, empty, pretraining, ())
            return model.spoiled_unless(ok), info

        data = model.scaled(data, self.robust)
        start, linear = _linear_starts(model.network, data)
        trained = model.network.params[-1].b.size > 0
        network, outputs, infos = self._tuned(key, model.network if trained else start, data)
        ok &= jnp.array([info.ok for info in infos], bool).all() & all_finite(network.params)

        keep = jnp.array(True)
        if self.gate and network.skip:
            baseline = start(data.x)
            keep = clearly_better(outputs, baseline, data)
            network, outputs = select(keep, (network, outputs), (linear, baseline))
        train, validation = (
            jnp.concatenate([getattr(info, name, empty) for info in infos] + [empty])
            for name in ("train_error", "validation_error")
        )
        score = jnp.where(ok, data.error(outputs), jnp.inf)
        info = DBNInfo(ok, score, ~keep, train, validation, pretraining, infos)
        return replace(model, network=network).spoiled_unless(ok), info

    def _pretrained(self, key: Array, data: Data, init: Model | None) -> tuple[Model, Any]:
        """A model with its scalers and hidden layers. A new output layer has no outputs yet."""
        if init is not None:
            return self._resumed(init, data), ()
        x = jnp.concatenate([data.x, data.unlabelled])
        extra = jnp.ones(len(data.unlabelled), x.dtype)
        used, bounds = jnp.append(data.pool, extra) > 0, getattr(self.visible, "bounds", None)
        inputs = scaling.bounded(x, used, bounds) if bounds else scaling.standard(x, used)
        if len(extra):  # no label says what a column does that only unlabelled rows vary
            varies = scaling.moments(inputs.apply(data.x), data.pool)[1] > 0
            inputs = replace(inputs, scale=inputs.scale * varies)

        masks = self.widths
        if masks is not None:
            masks = tuple(
                (jnp.arange(n) < masks[i]).astype(x.dtype) for i, n in enumerate(self.hidden)
            )
        z, empty = inputs.apply(x), Network((), (), masks, self.skip, self.robust and not bounds)
        weights = jnp.append(data.weights, extra) * (scaling.nearness(z) if self.robust else 1)
        network, infos = pretrain(key, empty, z, weights, self)
        head = Layer(jnp.zeros((self.hidden[-1] + self.skip * x.shape[1], 0), x.dtype), x[0, :0])
        network = network.with_params((*network.params, head))
        return Model(network, inputs, target_scaler(data), data.schema), infos

    def _resumed(self, init: Model, data: Data) -> Model:
        if not isinstance(getattr(init, "network", None), Network):
            raise ValueError(f"init is {type(init).__name__}: give a model that a DBN returned")
        *widths, outputs = (len(layer.b) for layer in init.network.params)
        if self.hidden not in (tuple(widths), DBN().hidden):
            raise ValueError(f"hidden={self.hidden}, but init has widths {tuple(widths)}")
        if init.schema.inputs != data.schema.inputs:
            raise ValueError(f"x has {data.schema.inputs} columns, init {init.schema.inputs}")
        targets = target_scaler(data)
        if outputs and (outputs != data.y.shape[1] or (targets is None) != (init.targets is None)):
            kind = "classes" if init.targets is None else "outputs"
            raise ValueError(f"init has {outputs} {kind}: y and classes= must match it")
        init = cast(init, data.x.dtype)
        schema = replace(data.schema, columns=data.schema.columns or init.schema.columns)
        return Model(init.network, init.inputs, init.targets if outputs else targets, schema)

    def _tuned(self, key: Array, network: Network, data: Data) -> tuple[Network, Array, Any]:
        """The tuned network, outputs that have not seen the validation rows, and the infos."""
        outputs, infos = None, ()
        for index, tuner in enumerate(self.tuners, 1):
            # Only the last stage may train on the rows that judge the ones before it.
            own = data if index == len(self.tuners) else replace(data, share=None)
            network, info = tuner.tune(random.fold(key, index), network, own)
            outputs = getattr(info, "outputs", None)
            infos += (replace(info, outputs=None) if isinstance(info, TuneInfo) else info,)
        return network, network(data.x) if outputs is None else outputs, infos


def _linear_starts(network: Network, data: Data) -> tuple[Network, Network]:
    """The network as the linear model of the training rows, and as that of the whole pool.

    With no skip path, both predict the mean.
    """
    reads = len(network.params[-1].w)
    if not network.skip:
        mean = average(data.y, data.weights)
        start = network.with_head(Layer(jnp.zeros((reads, len(mean)), mean.dtype), mean))
        return start, start
    lines = linear_models(data)
    heads = Layer(jnp.pad(lines.w, ((0, 0), (reads - data.x.shape[1], 0), (0, 0))), lines.b)
    return network.with_head(take(heads, 0)), network.with_head(take(heads, 1))
