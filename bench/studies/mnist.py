"""The 784-500-500-2000 network on MNIST."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import optax

import jdbn
from bench.harness import Row, spread, study

# These settings were chosen with the last 10,000 training rows held out.
STACK = jdbn.DBN(
    hidden=(500, 500, 2000),
    pretrain=jdbn.CD(
        epochs=5,
        batch_size=128,
        learning_rate=0.05,
        final_learning_rate=0.002,
        momentum=0.5,
        persistent=True,
        centred=True,
    ),
    finetune=None,
    visible=jdbn.rbm.Bernoulli(),
    initial=jdbn.FanIn(3.0, 0.0),
    skip=False,
    gate=False,
    robust=False,
)
BACKPROP = jdbn.Backprop(
    partial(optax.adamw, weight_decay=0.05),
    learning_rate=4e-3,
    epochs=100,
    batch_size=256,
    anneal=0.99,
    dropout=0.1,
    input_dropout=0.35,
)
FROZEN = jdbn.FrozenPLSR(components=600, lower_components=16)
TUNERS = {
    "`FrozenPLSR`": FROZEN,
    "`FrozenPLSR(refits=2)`": replace(FROZEN, refits=2),
    "`Backprop`": BACKPROP,
}


@study
def mnist(quick: bool, seeds: tuple[int, ...] = (0, 1, 2)) -> Iterator[Row]:
    """Test error after training on all 60,000 rows. Every fine-tuner starts from the same stack."""
    x, y, x_test, y_test = jdbn.datasets.mnist()
    stack, tuners = STACK, TUNERS
    if quick:
        x, y, seeds = x[:1000], y[:1000], (0,)
        stack, tuners = replace(STACK, hidden=(64,)), {"`Backprop`": replace(BACKPROP, epochs=20)}
    errors = {name: [] for name in tuners}
    for seed in seeds:
        fit = partial(jdbn.fit, jax.random.key(seed), x, validation=False)
        pretrained, _ = fit(None, stack)
        for name, tuner in tuners.items():
            model, _ = fit(y, replace(stack, finetune=tuner, classes=10), init=pretrained)
            errors[name].append(100 * np.mean(np.asarray(jdbn.predict(model, x_test)) != y_test))
            print(f"seed {seed}, {name}: {errors[name][-1]:.2f} %", flush=True)
    for name, values in errors.items():
        yield {"Fine-tuner": name, "Test error, %": spread(values)}
