"""The code that a learner runs, in a form that a checkpoint can compare."""

import importlib.metadata
from collections.abc import Iterator
from types import CodeType, FunctionType

import jax
import numpy as np

from jdbn.data.dataset import Data
from jdbn.learners.learner import Config, Execution, as_learner
from jdbn.learners.running import run


def describe(config: Config, data: Data) -> Iterator[object]:
    """Values that change whenever jdbn, a plug-in or a global that it reads changes a fit.

    The lowered program holds all of those. A host learner has no single program, so it is
    described by its bytecode, and by the program of the learner that it wraps on a small table.
    """
    if as_learner(config).execution != Execution.HOST:
        yield (
            jax.jit(run, static_argnames="resplit")
            .lower(jax.random.key(0), config, data, resplit=True)
            .as_text()
        )
        return
    yield importlib.metadata.version("jdbn")
    for cls in type(config).__mro__:
        methods = (value for value in vars(cls).values() if isinstance(value, FunctionType))
        for method in methods:
            yield from _bytecode(method.__code__, method.__globals__)
    if inner := getattr(config, "config", None):
        rows = np.arange(8)
        yield from describe(inner, as_learner(inner).reader.read(rows, rows % 2))


def _bytecode(code: CodeType, names: dict[str, object]) -> Iterator[object]:
    """A function's instructions and constants, and the global numbers that it reads."""
    yield code.co_code, code.co_names
    yield [names[name] for name in code.co_names if isinstance(names.get(name), int | float)]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bytecode(constant, names)
        else:  # a set's order differs between processes
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
