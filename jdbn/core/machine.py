"""The devices, cores and memory that this process may use."""

import math
import os
from pathlib import Path
from typing import Any

import jax

# A container's limits, where Linux shows them: in control groups version 2, and in version 1.
CGROUP = Path("/sys/fs/cgroup")
_CPU_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
_MEMORY_FILES = ("memory.max",), ("memory/memory.limit_in_bytes",)
_CPU_MEMORY = 2**33  # bytes assumed for a CPU, unless a container has fewer: a small laptop's


def devices() -> list[Any]:
    """This host's devices, or the one that `jax.default_device` names."""
    default: Any = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    if isinstance(default, str):  # a platform, such as "cpu"
        return jax.local_devices(backend=default)
    return jax.local_devices() if default is None else [default]


def cores() -> int:
    """The CPU cores that the process is bound to, and that its container may keep busy."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [math.ceil(quota / period) for quota, period in _limits(_CPU_FILES)]
    return min([count or 1, *quotas])


def memory(device: Any) -> int:
    """The bytes of memory that `device` has, or for a CPU that the process may count on."""
    known = (device.memory_stats() or {}).get("bytes_limit")
    return known or min([_CPU_MEMORY, *(limit for (limit,) in _limits(_MEMORY_FILES))])


def _limits(versions: tuple[tuple[str, ...], ...]) -> list[list[int]]:
    """The numbers in each version's files. Files that are absent, or say "max" or -1, set none."""
    paths = ([CGROUP / name for name in names] for names in versions)
    words = [" ".join(p.read_text() for p in own).split() for own in paths if own[0].exists()]
    return [list(map(int, own)) for own in words if own[0].isdigit()]
