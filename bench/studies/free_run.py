"""The speed of a free run, beside a NumPy loop."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import jdbn
from bench.harness import Row, figure, seconds, study, timed
from jdbn import DBN, NARX, datasets, series

_START = 50  # measured outputs that start a run


def numpy_loop(model: Any, u: np.ndarray, y_start: np.ndarray) -> Callable[[], np.ndarray]:
    """The free run of a default network with one input, as a tight loop of NumPy calls."""
    inner, lags = jax.device_get(model.model), model.lags
    *hidden, head = inner.network.params
    gain, centre = 1 / inner.inputs.scale, inner.inputs.centre
    top, skip = np.split(head.w[:, 0] * inner.targets.scale, [len(hidden[-1].b)])
    offset = (head.b * inner.targets.scale + inner.targets.centre)[0]
    u = np.float32(u)

    def run() -> np.ndarray:
        y, x = np.resize(np.float32(y_start), len(u)), np.empty_like(gain)
        for t in range(len(y_start), len(u)):
            x[: lags.y], x[lags.y :] = y[t - 1 : t - 1 - lags.y : -1], u[t : t - lags.u : -1]
            z = (x - centre) * gain
            a = 3 * np.arcsinh(z / 3)
            for layer in hidden:
                a = 1 / (1 + np.exp(-(a @ layer.w + layer.b)))
            y[t] = y[t - 1] + a @ top + z @ skip + offset
        return y

    return run


@study
def free_run(quick: bool) -> Iterator[Row]:
    """The time of a free run of the default network, with 8 and 9 lags, beside a NumPy loop."""
    u, y, *_ = datasets.silverbox()
    network = DBN(pretrain=None, finetune=None, gate=False) if quick else DBN()
    model, _ = jdbn.fit(jax.random.key(0), u[:5000], y[:5000], NARX(network, 8, 9))
    for steps in (400,) if quick else (400, 40_000):
        inputs, start = u[:steps, 0], y[:_START]
        loop = numpy_loop(model, inputs, start)
        peer, many = timed(loop, quick).warm, np.tile(inputs, (64, 1))
        mapped = jax.jit(jax.vmap(series.simulate, (None, 0, None)))
        calls = {
            "`simulate`": (partial(series.simulate, model, inputs, start), 1),
            "`jit`": (partial(jax.jit(series.simulate), model, inputs, start), 1),
            "`vmap`, each of 64": (partial(mapped, model, many, start), 64),
        }
        for name, (call, runs) in list(calls.items())[: 1 if quick else None]:
            first, warm = timed(call, quick)
            np.testing.assert_allclose(np.atleast_2d(call())[0], loop(), atol=1e-4)
            yield {
                "Steps": f"{steps:,}",
                "Call": name,
                "Warm": seconds(warm / runs),
                "NumPy": seconds(peer),
                "Times faster": figure(peer * runs / warm),
                "First call": seconds(first),
            }
