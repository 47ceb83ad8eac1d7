"""A progress bar for the loops inside a compiled fit.

The on/off switch is part of `jit`'s cache key, so a fit without a bar compiles no callbacks.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import jax
from jax import Array
from tqdm import tqdm

_ENABLED: Any = jax.make_user_context(False)  # JAX's stubs omit that the result is callable
_BARS: list[tqdm] = []  # global, since callbacks run on XLA's threads; they update the last bar


@contextmanager
def shown() -> Iterator[None]:
    """Show a progress bar for the loops that this thread starts inside the `with` block."""
    with _ENABLED(True), tqdm(desc="compiling", leave=False) as bar:
        _BARS.append(bar)
        try:
            yield
            jax.effects_barrier()
        finally:
            _BARS[:] = [other for other in _BARS if other is not bar]


def hidden() -> AbstractContextManager[object]:
    """A context whose loops report nothing, for a learner that counts larger steps itself."""
    return _ENABLED(False)


def tick(stage: str, done: Array, total: int) -> None:
    """Report from a compiled loop that `done` of at most `total` iterations have finished."""
    if _ENABLED.value:
        jax.debug.callback(partial(_advance, stage, total), done)


def _advance(stage: str, total: int, reported: Array) -> None:
    done = min(int(reported), total)
    for bar in _BARS[-1:]:
        if stage != bar.desc or done < bar.n:
            bar.set_description_str(stage, refresh=False)
            bar.reset(total)
        bar.update(done - bar.n)
