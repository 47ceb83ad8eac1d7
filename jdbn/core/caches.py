"""Keep jdbn's compiled fits within Linux's limit on memory maps.

On a CPU, each compiled fit holds over a thousand memory maps for as long as JAX caches it. Linux
allows a process about 65,000, and XLA crashes when they run out. Size classes keep new lengths from
compiling, but a study of many static settings can still get there.
"""

from pathlib import Path
from typing import Any

_MAPS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_FULL = 0.7  # the fraction of the limit at which to clear; the rest is room for the next fit
_OWN: list[Any] = []


def droppable[Jitted](function: Jitted) -> Jitted:
    """Let `make_room` drop the programs of this jitted function."""
    _OWN.append(function)
    return function


def nearly_full() -> bool:
    """Whether this process has used most of its memory maps."""
    return _LIMIT.exists() and _MAPS.read_bytes().count(b"\n") > _FULL * int(_LIMIT.read_text())


def make_room() -> None:
    """Drop jdbn's own fits if the maps are `nearly_full`. Users' programs stay compiled."""
    if nearly_full():
        for function in _OWN:
            function.clear_cache()
