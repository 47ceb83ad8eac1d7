"""Keep JAX's cache of compiled programs within Linux's limit on memory maps.

On a CPU, each compiled fit holds over a thousand memory maps for as long as JAX caches it. Linux
allows a process about 65,000, and XLA crashes when they run out.
"""

from pathlib import Path

import jax

_MAPS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_FULL = 0.7  # the fraction of the limit at which to clear; the rest is room for the next fit


def make_room() -> None:
    """Clear JAX's caches if the memory maps are nearly used up. Programs recompile when needed."""
    if _LIMIT.exists() and _MAPS.read_bytes().count(b"\n") > _FULL * int(_LIMIT.read_text()):
        jax.clear_caches()
