"""The speed of empirical mode decomposition, and its error at a window's end."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import jdbn.emd
from bench.harness import Row, clock, figure, installed, rmse, seconds, spread, study, timed


def noisy_tones(samples: int) -> np.ndarray:
    """Two tones and white noise, which between them fill seven modes."""
    t = np.arange(samples)
    return np.sin(t / 2.1) + 2 * np.sin(t / 17.3) + np.random.default_rng(0).normal(0, 0.5, samples)


@study
def eemd(
    quick: bool,
    samples: tuple[int, ...] = (1024, 827, 1101),
    trials: tuple[int, ...] = (100, 117, 83),
    sifts: tuple[int, ...] = (10, 9, 11),
    modes: tuple[int, ...] = (7, 6, 6),
) -> Iterator[Row]:
    """EEMD with noise of 0.2 deviations, beside PyEMD with parallel=False.

    Each flag gives one size for each shape. The last row holds the worst ratio.
    """
    shapes = [(128, 2, 10, 7)] if quick else zip(samples, trials, sifts, modes, strict=True)
    ratios = []
    for length, copies, iterations, count in shapes:
        x = noisy_tones(length)
        work = partial(jdbn.emd.eemd, jax.random.key(0), x, count, iterations, copies, 0.2)
        first, warm = timed(work, quick)
        shape = f"{length} samples, {copies} trials, {iterations} sifts, {count} modes"
        row = {"shape": shape, "first call": seconds(first), "warm": seconds(warm)}
        if installed("PyEMD"):
            import PyEMD

            peer = PyEMD.EEMD(copies, 0.2 * x.std() / np.ptp(x), parallel=False, FIXE=iterations)
            theirs = timed(partial(peer.eemd, x, max_imf=count), quick).warm
            ratios.append(theirs / warm)
            row |= {"PyEMD": seconds(theirs), "jdbn is faster by": figure(ratios[-1])}
        yield row
    if ratios:
        yield {"shape": "the worst", "jdbn is faster by": figure(min(ratios))}


@study
def emd_growth(quick: bool, samples: tuple[int, ...] = (1024, 10_240)) -> Iterator[Row]:
    """Time and memory with the default settings, as the signal grows.

    Memory is the working space that XLA reserves.
    """
    methods = {"emd": jdbn.emd.emd, "eemd": partial(jdbn.emd.eemd, jax.random.key(0))}
    for name, method in methods.items():
        for size in (64,) if quick else samples:
            x = noisy_tones(size).astype(np.float32)
            compiled = jax.jit(method).lower(x).compile()
            yield {
                "method": name,
                "samples": size,
                "warm": seconds(timed(partial(compiled, x), quick).warm),
                "memory (MB)": figure(compiled.memory_analysis().temp_size_in_bytes / 1e6),
            }


@study
def emd_windows(quick: bool, windows: int = 1000) -> Iterator[Row]:
    """Each default config on a batch of trailing windows: a first call, then one more."""
    for config in (jdbn.emd.EMD(), jdbn.emd.EEMD(), jdbn.emd.MEEMD()):
        x = noisy_tones((2 if quick else windows) + config.window - 1)
        batch = np.lib.stride_tricks.sliding_window_view(x, config.window)
        work = partial(config.decompose, jax.random.key(0), batch)
        first, warm = seconds(clock(work)[1]), seconds(clock(work)[1])
        yield {"config": type(config).__name__, "first call": first, "warm": warm}


@study
def emd_ends(quick: bool, seeds: int = 20) -> Iterator[Row]:
    """How much later samples revise the last three values of a window's first four modes.

    The RMS difference between decomposing 128 samples and 1024 that hold them in the middle,
    on series with steps of unit variance. Each method is compared with itself.
    """

    def pyemd(x: np.ndarray) -> np.ndarray:
        import PyEMD

        peer = PyEMD.EMD(FIXE=10)
        peer.emd(x, max_imf=4)
        return np.vstack([peer.get_imfs_and_residue()[0], np.zeros((4, len(x)))])[:4]

    methods = {"jdbn": lambda x: jdbn.emd.emd(x, 4).modes}
    if installed("PyEMD"):
        methods["PyEMD"] = pyemd
    noise = np.random.default_rng(0).normal(size=(1 if quick else seeds, 1024))
    for name, series in {"white noise": noise, "random walk": noise.cumsum(1)}.items():
        yield {"series": name} | {
            method: spread(rmse(f(x[384:512])[:, -3:], f(x)[:, 509:512]) for x in series)
            for method, f in methods.items()
        }
