"""PLS against ikpls."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import jdbn.pls
from bench.harness import Row, figure, installed, seconds, study, timed

SHAPES = (1000, 32, 1, 16), (60, 401, 1, 10), (20_000, 500, 10, 30)
BATCH = 8


def table(rows: int, features: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated float32 columns with offsets, and noisy linear targets."""
    rng = np.random.default_rng(0)
    normal = partial(rng.standard_normal, dtype=np.float32)
    x = normal((rows, features)) + normal((rows, 8)) @ normal((8, features)) + normal(features)
    x *= np.linspace(0.2, 1, features, dtype=np.float32)
    return x, x @ normal((features, targets)) + normal((rows, targets))


def ikpls_settings(x: np.ndarray, y: np.ndarray, components: int) -> dict[str, Callable[[], Any]]:
    """Each float32 way that ikpls has to centre and fit, giving its coefficients."""
    import ikpls.jax
    import ikpls.numpy

    def coef(model: Any, x: np.ndarray, y: np.ndarray) -> Any:
        return model.fit(x, y, components).B

    plain = {"scale_X": False, "scale_Y": False, "dtype": np.float32}
    backends = {"NumPy": ikpls.numpy.PLS, "JAX": ikpls.jax.PLS}
    return {  # with copy=False it centres its input in place, so each setting has its own
        f"{name} {number}": partial(coef, make(number, copy=False, **plain), x.copy(), y.copy())
        for (name, make), number in itertools.product(backends.items(), (1, 2))
    }


def compare(shape: tuple[int, int, int, int], quick: bool) -> Row:
    """One row of the table."""
    (x, y), components = table(*shape[:3]), shape[3]
    fit = partial(jdbn.pls.fit, components=components)
    eager = timed(lambda: fit(x, y).coef, quick)
    row = {
        "rows x features, targets, components": "{} x {}, {}, {}".format(*shape),
        "first call": seconds(eager.first),
        "eager": seconds(eager.warm),
    }
    if installed("ikpls"):
        settings = ikpls_settings(x, y, components)
        times = {name: timed(work, quick).warm for name, work in settings.items()}
        best = min(times, key=times.__getitem__)
        row["fastest ikpls"] = f"{seconds(times[best])} ({best})"
        row["ratio"] = f"{figure(times[best] / eager.warm)}x"
    row["jit"] = seconds(timed(partial(jax.jit(fit), *jax.device_put((x, y))), quick).warm)
    batch = jax.device_put([np.stack([np.roll(a, i, 0) for i in range(BATCH)]) for a in (x, y)])
    row["vmap, a model"] = seconds(
        timed(partial(jax.jit(jax.vmap(fit)), *batch), quick).warm / BATCH
    )
    return row


@study
def pls(quick: bool, shapes: tuple[int, ...] = (0, 1, 2)) -> Iterator[Row]:
    """Time `pls.fit` against the fastest of ikpls's back ends and algorithms, in float32.

    Both are called eagerly on NumPy arrays, both centre, and the clock waits for the coefficients
    of each. `jit` and `vmap` (8 data sets) are timed on JAX arrays.
    """
    for index in shapes[:1] if quick else shapes:
        yield compare(SHAPES[index], quick)


@study
def pls_growth(quick: bool) -> Iterator[Row]:
    """Time eager `pls.fit` at ten times the rows, with the working memory that XLA reserves."""
    for rows, features, targets, components in SHAPES[:1] if quick else SHAPES[::2]:
        fit = partial(jdbn.pls.fit, components=components)
        tables = [table(count, features, targets) for count in (rows, 10 * rows)]
        few, many = (timed(partial(fit, *data), quick).warm for data in tables)
        compiled = (jax.jit(fit).lower(*data).compile().memory_analysis() for data in tables)
        yield {
            "rows x features": f"{rows} x {features}",
            "time": seconds(few),
            "at 10x rows": seconds(many),
            "growth": f"{figure(many / few)}x",
            "working MB": " to ".join(figure(c.temp_size_in_bytes / 1e6) for c in compiled),
        }
