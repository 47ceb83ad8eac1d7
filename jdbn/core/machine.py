"""The devices, cores and memory that this process may use."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax

from jdbn.core.numerics import ceil_div

type Device = Any  # `jax.Device` comes from a C extension, and type checkers cannot use it

# Linux reports a container's limits in these files: first for cgroups v2, then for cgroups v1.
CGROUP = Path("/sys/fs/cgroup")
_CPU_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
_MEMORY_FILES = ("memory.max",), ("memory/memory.limit_in_bytes",)
_CPU_MEMORY = 2**33  # bytes: a CPU reports no limit, so assume a small laptop's 8 GiB

_FORCED = jax.make_user_context(False)  # part of `jit`'s cache key


def on_accelerator() -> bool:
    """Whether code that is being traced should take the form that suits a GPU or TPU.

    There, each kernel costs a launch, and each turn of a loop of unknown length makes the device
    wait for Python's process. Both forms must be right on every device: only speed may differ.
    """
    return _FORCED.value or devices()[0].platform != "cpu"


def as_accelerator() -> AbstractContextManager[object]:
    """A context in which `on_accelerator` is true, to test those forms or to compile them ahead."""
    return _FORCED(True)


def devices() -> list[Device]:
    """The devices local to this process, or only those that `jax.default_device` selects."""
    default = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    if isinstance(default, str):  # a platform, such as "cpu"
        return jax.local_devices(backend=default)
    return jax.local_devices() if default is None else [default]


def cores() -> int:
    """The number of usable CPU cores, given the process's affinity and its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [ceil_div(quota, period) for quota, period in _limits(_CPU_FILES)]
    return min([count or 1, *quotas])


def memory(device: Device) -> int:
    """The bytes of memory on `device`. For a CPU, 8 GiB or the container's limit if lower."""
    known = (device.memory_stats() or {}).get("bytes_limit")
    return known or min([_CPU_MEMORY, *(limit for (limit,) in _limits(_MEMORY_FILES))])


def _limits(versions: tuple[tuple[str, ...], ...]) -> list[list[int]]:
    """Read the numbers in each cgroups version's files. No file, "max" or -1 means no limit."""
    groups = ([CGROUP / name for name in names] for names in versions)
    texts = [" ".join(path.read_text() for path in paths) for paths in groups if paths[0].exists()]
    return [list(map(int, words)) for words in map(str.split, texts) if words[0].isdigit()]
