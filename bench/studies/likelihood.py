"""The test likelihood of an RBM on MNIST."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np

import jdbn
from bench.harness import Row, clock, seconds, study
from jdbn import rbm

HELD_OUT = 10_000


def digits(quick: bool, held_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on and rows to score, with each pixel drawn once from its grey value."""
    rng = np.random.default_rng(0)
    if quick:
        grey = np.split(rng.random((4, 16))[rng.integers(4, size=600)], [500])
    else:
        train, _, test, _ = jdbn.datasets.mnist()
        grey = np.split(train, [-HELD_OUT]) if held_out else [train, test]
    fitted, scored = ((rng.random(part.shape) < part).astype(np.float32) for part in grey)
    return fitted, scored


@study
def rbm_likelihood(
    quick: bool,
    seeds: tuple[int, ...] = (0, 1, 2),
    epochs: int = 14,
    k: int = 5,
    rate: float = 0.2,
    decay: float = 1e-4,
    steps: int = 30_000,
    chains: int = 64,
    rows: str = "test",
) -> Iterator[Row]:
    """Mean log-likelihood in nats of stochastically binarised MNIST, under 500 hidden units.

    Training is centred persistent CD, by default 14 epochs of CD-5, with batch 100 and a rate that
    falls to zero. log Z comes from AIS, and again from a tenth of the steps, to show whether it has
    settled. Settings were chosen with `--rows held-out`, which scores the last 10,000 training rows
    and does not train on them.
    """
    if rows not in ("test", "held-out"):
        raise ValueError(f"rows={rows!r}: give test or held-out")
    fitted, scored = digits(quick, rows == "held-out")
    hidden, seeds, steps = (8, seeds[:1], 100) if quick else (500, seeds, steps)
    config = jdbn.CD(
        k=k,
        epochs=epochs,
        batch_size=100,
        learning_rate=rate,
        final_learning_rate=0.0,
        weight_decay=decay,
        persistent=True,
        centred=True,
    )
    on = np.clip(fitted.mean(0), 1e-3, 1 - 1e-3)
    for seed in seeds:
        first, second, *keys = jax.random.split(jax.random.key(seed), 4)
        params = replace(rbm.init(first, len(on), hidden), a=np.log(on / (1 - on)))
        (params, _), training = clock(partial(rbm.train, second, params, fitted, config))
        ais = partial(rbm.ais, params=params, v=fitted, chains=chains)
        estimate, annealing = clock(partial(ais, keys[0], steps=steps))
        nats, short = (
            float(rbm.log_likelihood(params, scored, log_z).mean())
            for log_z in (estimate.log_z, ais(keys[1], steps=steps // 10).log_z)
        )
        yield {
            "seed": seed,
            f"{rows} nats": f"{nats:.2f} ± {estimate.error:.2f}",
            "effective chains": f"{estimate.effective:.0f} of {chains}",
            "with a tenth of the steps": f"{short:.2f}",
            "training": seconds(training),
            "AIS": seconds(annealing),
        }
