"""When pre-training pays: a few labelled rows, and the rest given as `unlabelled`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import jax
import numpy as np

import jdbn
from bench.harness import Row, percent_wrong, rmse, spread, study
from jdbn.datasets import Split

STARTS = {"No pre-training": None, "`CD(epochs=2)`": jdbn.CD(epochs=2), "Default": jdbn.AutoCD()}
STEPS = 1500  # of fine-tuning on MNIST, whatever the number of labels
BACKPROP = jdbn.Backprop(learning_rate=3e-3, anneal=0.99, dropout=0.2, input_dropout=0.2)
NETWORK = jdbn.DBN((500, 500), classes=10, visible=jdbn.rbm.Bernoulli(), skip=False)


def errors(
    data: Split, labels: int, config: jdbn.DBN, seeds: int, metric: Callable[..., float]
) -> list[float]:
    """Each seed's test error. The seed also chooses which training rows keep their labels."""
    (x, y, x_test, y_test), found = data, []
    # Without a gate there is nothing to choose, so every label is trained on.
    held = {} if config.skip else {"validation": False}
    for seed in range(seeds):
        kept, rest = np.split(np.random.default_rng(seed).permutation(len(x)), [labels])
        key = jax.random.key(seed)
        model, _ = jdbn.fit(key, x[kept], y[kept], config, unlabelled=x[rest], **held)
        found.append(metric(jdbn.predict(model, x_test), y_test))
    print(f"{labels} labels, {config.pretrain}: {np.round(found, 4)}", flush=True)
    return found


def mnist_rows(quick: bool, seeds: int, counts: tuple[int, ...]) -> Iterator[Row]:
    data, network, steps = jdbn.datasets.mnist(), NETWORK, STEPS
    if quick:
        data, counts = Split(data[0][:1000], data[1][:1000], *data[2:]), (100,)
        network, steps = replace(NETWORK, hidden=(32,)), 200
    for labels in counts:
        epochs = round(steps / np.ceil(labels / BACKPROP.batch_size))
        config = replace(network, finetune=replace(BACKPROP, epochs=epochs))
        row: Row = {"Data": "MNIST, % wrong", "Labels": labels}
        for name, start in STARTS.items():
            found = errors(data, labels, replace(config, pretrain=start), seeds, percent_wrong)
            row[name] = spread(found)
        yield row


def debutanizer_row(seeds: int) -> Row:
    """A soft sensor with no lags: the first half of the record trains, and the second tests."""
    record = jdbn.datasets.debutanizer()
    half = len(record.y) // 2
    data, labels = (
        Split(record.u[:half], record.y[:half], record.u[half:], record.y[half:]),
        half // 20,
    )
    row: Row = {"Data": "debutanizer, RMSE", "Labels": labels}
    # On so few columns the default stays at two epochs, so a long run is shown beside it.
    for name, start in (STARTS | {"`CD(epochs=100)`": jdbn.CD(epochs=100)}).items():
        row[name] = spread(errors(data, labels, jdbn.DBN(pretrain=start), seeds, rmse))
    return row


@study
def few_labels(
    quick: bool, seeds: int = 3, counts: tuple[int, ...] = (100, 1000, 10_000)
) -> Iterator[Row]:
    """Test error with few labels, from the same network with and without pre-training.

    Each seed picks the training rows that keep their labels, and the rest go to `fit` as
    `unlabelled`. On MNIST, by default over 3 seeds, a 784-500-500 network of `Bernoulli` units
    takes 1,500 untuned steps of `Backprop` with dropout. On the debutanizer, over 20 seeds, `DBN()`
    is a soft sensor with no lags: the first half trains, with 5 % of its labels, and the second
    half tests.
    """
    yield from mnist_rows(quick, 1 if quick else seeds, counts)
    yield debutanizer_row(1 if quick else 20)
