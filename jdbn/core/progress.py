"""A bar that follows the loops inside one compiled fit.

Whether it is on is part of `jit`'s cache key, so a fit without it holds no trace of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
from jax import Array
from tqdm import tqdm

_ON: Any = jax.make_user_context(False)
_BARS: list[tqdm] = []  # callbacks run on XLA's threads, and report to the latest


@contextmanager
def shown() -> Iterator[None]:
    """Show a bar for the loops that this thread starts meanwhile."""
    with _ON(True), tqdm(desc="compiling", leave=False) as bar:
        _BARS.append(bar)
        try:
            yield
            jax.effects_barrier()
        finally:
            _BARS[:] = [other for other in _BARS if other is not bar]


def tick(stage: str, done: Array, total: int) -> None:
    """Report from a compiled loop that `done` of at most `total` turns are over."""
    if _ON.value:
        jax.debug.callback(partial(_advance, stage, total), done)


def _advance(stage: str, total: int, done: Any) -> None:
    done = min(int(done), total)
    for bar in _BARS[-1:]:
        if stage != bar.desc or done < bar.n:
            bar.set_description_str(stage, refresh=False)
            bar.reset(total)
        bar.update(done - bar.n)
