"""Compiler options for a small fit on a CPU, whose user waits mostly for the compiler.

They apply to one program of jdbn's, and change no setting of JAX.
"""

import os

import jax

from jdbn.core import checks, machine

# A default fit of a larger table runs for about as long as the options save. Also, float32 needs
# its sums taken pairwise beyond these rows.
_MOST_ROWS, _MOST_ENTRIES = 4096, 2**17

_QUICK: dict[str, str | bool | int] = {
    "xla_llvm_disable_expensive_passes": True,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",  # it makes two kernels of each sum
}


def quick_options() -> dict[str, str | bool | int]:
    """Options that shorten compilation, except any that the user has set in `XLA_FLAGS`."""
    flags = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in _QUICK.items() if name not in flags}


def options_for(table: jax.Array) -> dict[str, str | bool | int] | None:
    """The `quick_options` if they suit a fit of `table`."""
    return quick_options() if suits(table) else None


def suits(table: jax.Array) -> bool:
    """Whether a fit of `table` should take the `quick_options`. Only an outermost `jit` can."""
    small = len(table) <= _MOST_ROWS and table.size <= _MOST_ENTRIES
    return small and not machine.on_accelerator() and not checks.traced(jax.device_put(0))
