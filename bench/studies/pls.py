"""PLS against ikpls."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import jdbn.pls
from bench.harness import Row, figure, installed, seconds, study, timed

Shape = tuple[int, int, int, int]
"""Rows, features, targets and components."""

# Each listed shape, then two with every size changed by up to 20 % and no multiple of 8.
SHAPES: tuple[tuple[Shape, ...], ...] = (
    ((1000, 32, 1, 16), (1130, 37, 1, 19), (843, 27, 1, 13)),
    ((60, 401, 1, 10), (70, 467, 1, 11), (51, 333, 1, 9)),
    ((20_000, 500, 10, 30), (22_700, 570, 11, 34), (17_100, 430, 9, 26)),
)
BATCH = 8
_PLAIN = {"scale_X": False, "scale_Y": False, "dtype": np.float32}  # ikpls centres by default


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

    backends = {"NumPy": ikpls.numpy.PLS, "JAX": ikpls.jax.PLS}
    return {  # with copy=False it centres its input in place, so each setting has its own
        f"{name} {number}": partial(coef, make(number, copy=False, **_PLAIN), x.copy(), y.copy())
        for (name, make), number in itertools.product(backends.items(), (1, 2))
    }


def ikpls_compiled(x: Any, y: Any, components: int) -> dict[str, Callable[[], Any]]:
    """ikpls's jitted `stateless_fit` with each algorithm. Its first result is the coefficients."""
    import ikpls.jax

    models = {f"JAX {number}": ikpls.jax.PLS(number, **_PLAIN) for number in (1, 2)}
    return {name: partial(model.stateless_fit, x, y, components) for name, model in models.items()}


def against(settings: dict[str, Callable[[], Any]], ours: float, quick: bool) -> tuple[str, str]:
    """The time and name of the fastest setting, and the ratio of that time to `ours`."""
    times = {name: timed(work, quick).warm for name, work in settings.items()}
    best = min(times, key=times.__getitem__)
    return f"{seconds(times[best])} ({best})", f"{figure(times[best] / ours)}x"


def compare(shape: Shape, quick: bool) -> Row:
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
        row["fastest ikpls"], row["ratio"] = against(settings, eager.warm, quick)
    placed = jax.device_put((x, y))
    compiled = timed(partial(jax.jit(fit), *placed), quick).warm
    row["jit"] = seconds(compiled)
    if installed("ikpls"):
        settings = ikpls_compiled(*placed, components)
        row["stateless_fit"], row["jit ratio"] = against(settings, compiled, quick)
    batch = jax.device_put([np.stack([np.roll(a, i, 0) for i in range(BATCH)]) for a in (x, y)])
    row["vmap, a model"] = seconds(
        timed(partial(jax.jit(jax.vmap(fit)), *batch), quick).warm / BATCH
    )
    return row


@study
def pls(quick: bool, shapes: tuple[int, ...] = (0, 1, 2)) -> Iterator[Row]:
    """Time `pls.fit` against the fastest of ikpls's back ends and algorithms, in float32.

    Both are called eagerly on NumPy arrays, both centre, and the clock waits for the coefficients
    of each. `jit` and `vmap` (8 data sets) are timed on JAX arrays, and `jit` is compared with the
    faster algorithm of ikpls's `stateless_fit`. Each of `shapes` stands for three similar ones.
    """
    chosen = [shape for index in shapes for shape in SHAPES[index]]
    for shape in chosen[:1] if quick else chosen:
        yield compare(shape, quick)


def ill_conditioned(rows: int, features: int, condition: float) -> tuple[np.ndarray, np.ndarray]:
    """A float32 table with geometric singular values, and a target that needs them all."""
    rng, rank = np.random.default_rng(0), min(rows - 1, features)
    left, right = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for size in (rows, features))
    x = left * np.geomspace(1, 1 / condition, rank) @ right.T
    y = left @ rng.normal(size=(rank, 1)) + 0.01 * rng.normal(size=(rows, 1))
    return (x * rows**0.5).astype(np.float32), y.astype(np.float32)


@study
def pls_accuracy(quick: bool) -> Iterator[Row]:
    """The error of compiled float32 fits on ill-conditioned tables, for jdbn and for ikpls.

    It is the largest error of a coefficient, as a fraction of the largest coefficient. There are as
    many components as the rank, so the truth is minimum-norm least squares in float64.
    """
    cases = list(itertools.product([(1000, 32), (60, 401)], [1e1, 1e2, 1e3, 1e4]))
    for (rows, features), condition in cases[:1] if quick else cases:
        (x, y), rank = ill_conditioned(rows, features, condition), min(rows - 1, features)
        truth = np.linalg.lstsq(x - x.mean(0, float), y - y.mean(0, float), rcond=1e-10)[0]
        found = {"jdbn": jax.jit(partial(jdbn.pls.fit, components=rank))(x, y).coef}
        if installed("ikpls"):
            fits = ikpls_compiled(x, y, rank)
            found |= {f"ikpls {name}": fit()[0][-1] for name, fit in fits.items()}
        errors = {k: np.abs(coef - truth).max() / np.abs(truth).max() for k, coef in found.items()}
        label = {"rows x features": f"{rows} x {features}", "condition": f"{condition:,.0f}"}
        yield label | {name: f"{error:.1e}" for name, error in errors.items()}


@study
def pls_growth(quick: bool) -> Iterator[Row]:
    """Time eager `pls.fit` at ten times the rows, with the working memory that XLA reserves."""
    for (rows, features, targets, components), *_ in SHAPES[:1] if quick else SHAPES[::2]:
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
