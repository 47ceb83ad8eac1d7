"""What input selection gains and loses."""

from collections.abc import Iterator

import jax
import numpy as np

import jdbn
from bench.harness import Row, figure, rmse, study
from jdbn.selection import ICSMVC, OneOfEach


def problems(seed: int, rows: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Tables of 16 columns, of which at most five matter."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, 16))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    yield "Friedman 1", x, y + rng.normal(size=rows)
    x = 4 * x - 2
    y = np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2 + rng.normal(0, 0.1, rows)
    for name, noise in {"exact copies": 0, "noisy copies": 0.05}.items():
        copies = x[:, :2].repeat(4, 1) + rng.normal(0, noise, (rows, 8))
        yield name, np.hstack([x[:, :8], copies]), y


@study
def selection(quick: bool) -> Iterator[Row]:
    """The default DBN with each rule and with no selection: 600 training rows, 1400 test rows.

    Each cell is the median over 5 seeds of the test RMSE and, in brackets, of the inputs kept out
    of 16. In the last two problems, each of the two inputs that matter has four copies.
    """
    configs = {"VertexCover": ICSMVC()}
    if not quick:
        configs |= {"OneOfEach": ICSMVC(rule=OneOfEach()), "no selection": jdbn.DBN()}
    train, results = 30 if quick else 600, {}
    for seed in range(1 if quick else 5):
        for problem, x, y in problems(seed, 2000):
            for name, config in configs.items():
                model, info = jdbn.fit(jax.random.key(seed), x[:train], y[:train], config)
                error = rmse(jdbn.predict(model, x[train:]), y[train:])
                kept = np.sum(getattr(info, "kept", 16))
                results.setdefault(problem, {}).setdefault(name, []).append((error, kept))
    for problem, cells in results.items():
        medians = {name: np.median(cell, 0) for name, cell in cells.items()}
        yield {"problem": problem} | {n: f"{figure(e)} ({k:.0f})" for n, (e, k) in medians.items()}
