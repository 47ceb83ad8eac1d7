"""One function over many members, in the way that suits the device.

XLA runs a small model on one CPU core, and `vmap` hardly helps there, so a CPU gets a thread for
each core. An accelerator gets `vmap`, in chunks that fit its memory. A mesh gets either on each
of its devices.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jdbn.core import checks, machine
from jdbn.core.numerics import ceil_div
from jdbn.core.tree import take

_CHUNK_SECONDS = 2.0  # how often threads hand over what they have finished


def map(
    function: Callable[..., Any],
    members: Any,
    *shared: Any,
    mesh: Mesh | None = None,
    batch: int = 1,
    workers: int | None = None,
) -> Any:
    """`function(member, *shared)` for each member along the leading axis, stacked as by `vmap`.

    It uses every core, or every device of `mesh`, and works under `jit` too. Each CPU thread
    takes `batch` members at once under `vmap`, which pays when their operations are tiny.
    `workers` sets the number of threads.

    >>> map(lambda x, power: x**power, np.arange(3.0), 2)
    Array([0., 1., 4.], dtype=float32)
    """
    checks.count("batch", batch)
    if checks.traced(members, shared):
        return _together(function, _vectorised(), members, shared)
    if batch > 1:
        count = len(jax.tree.leaves(members)[0])
        index = np.minimum(np.arange(count + -count % batch), count - 1).reshape(-1, batch)
        results = map(_Batched(function), take(members, index), *shared, mesh=mesh, workers=workers)
        return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:count], results)
    chunks = Runner(function, members, shared, mesh, workers=workers).chunks()
    return jax.device_put(jax.tree.map(lambda *parts: np.concatenate(parts), *chunks))


def each(function: Callable[..., Any], members: Any, *batches: Any) -> Any:
    """`function` of each member in turn, stacked. Members of unlike shapes come as a tuple."""
    if type(members) is not tuple:
        return lax.map(lambda one: function(*one), (members, *batches))
    results = [function(one, *take(batches, index)) for index, one in enumerate(members)]
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *results)


def member(members: Any, index: Any) -> Any:
    """One of the members that `each` takes."""
    return members[index] if type(members) is tuple else take(members, index)


@dataclass(frozen=True)
class _Batched:
    """`function` under `vmap`. Equal wrappers share a compilation, as fresh closures would not."""

    function: Callable[..., Any]

    def __call__(self, members: Any, *shared: Any) -> Any:
        return _together(self.function, True, members, shared)


class Runner:
    """`function`, compiled for these members. `chunks` runs it.

    Args:
        mesh: The devices to spread over; by default, all of this host's or JAX's default one.
        chunk: The most members in a chunk; by default, what memory and time suggest.
        vectorise: Whether a device runs its members under `vmap`; by default, if it is no CPU.
        workers: The threads on one CPU; by default, as many as its cores and memory allow.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        members: Any,
        shared: tuple[Any, ...],
        mesh: Mesh | None = None,
        chunk: int | None = None,
        vectorise: bool | None = None,
        workers: int | None = None,
    ) -> None:
        if workers is not None:
            checks.count("workers", workers)
        devices = machine.devices() if mesh is None else list(mesh.devices.flat)
        vectorise = _vectorised(devices[0]) if vectorise is None else vectorise
        self.load(members)
        shared = _on_host(shared)
        self.threaded = len(devices) == 1 and not vectorise
        self.mesh = Mesh(np.array(devices), ("members",))

        with _no_mesh():
            if self.threaded:
                self.shared = jax.device_put(shared, devices[0])
                self.compiled = _alone.lower(function, take(self.members, 0), self.shared).compile()
                self.workers = workers or min(machine.cores(), _room(devices[0], self.compiled))
                self.size = chunk or self.count
            else:
                self._compile_spread(function, shared, vectorise, chunk)

    def _compile_spread(
        self, function: Callable[..., Any], shared: Any, vectorise: bool, chunk: int | None
    ) -> None:
        devices = list(self.mesh.devices.flat)
        room = 1
        if vectorise and chunk is None:
            alone = _alone.lower(function, take(self.members, 0), shared).compile()
            room = _room(jax.local_devices(backend=devices[0].platform)[0], alone)
        most = chunk or len(devices) * (room if vectorise else 8)
        rounds = ceil_div(self.count, most)  # equal chunks share one compilation and waste little
        self.size = len(devices) * ceil_div(self.count, rounds * len(devices))
        self.shared = self._placed(shared)
        spread = _spread.lower(function, vectorise, self.mesh, self._batch(0), self.shared)
        self.compiled = spread.compile()

    def load(self, members: Any) -> None:
        """Take any number of other members, shaped like the first, with no new compilation."""
        self.members, self.count = _on_host(members), len(jax.tree.leaves(members)[0])

    def chunks(self) -> Iterator[Any]:
        """The results of consecutive members, stacked as NumPy arrays."""
        if self.threaded:
            yield from self._threads()
            return
        for start in range(0, self.count, self.size):
            with _no_mesh():
                results = jax.device_get(self.compiled(self._batch(start), self.shared))
            yield take(results, slice(self.count - start))

    def _batch(self, start: int) -> Any:
        """A chunk of members. A short one repeats the last, so that it divides evenly."""
        index = np.minimum(np.arange(start, start + self.size), self.count - 1)
        return self._placed(take(self.members, index))

    def _placed(self, tree: Any) -> Any:
        everywhere = NamedSharding(self.mesh, PartitionSpec())
        return jax.jit(_same, out_shardings=everywhere)(_on_host(tree))

    def _threads(self) -> Iterator[Any]:
        x64 = jax.config.read("jax_enable_x64")

        def work(index: int) -> Any:
            with jax.enable_x64(x64):  # the setting is local to a thread
                return jax.device_get(self.compiled(take(self.members, index), self.shared))

        pool, done, due = ThreadPoolExecutor(self.workers), [], time.monotonic() + _CHUNK_SECONDS
        try:
            for number, result in enumerate(pool.map(work, range(self.count)), 1):
                done.append(result)
                if len(done) == self.size or number == self.count or time.monotonic() > due:
                    yield jax.tree.map(lambda *leaves: np.stack(leaves), *done)
                    done, due = [], time.monotonic() + _CHUNK_SECONDS
        finally:
            pool.shutdown(cancel_futures=True)


def _together(function: Callable[..., Any], vectorise: bool, members: Any, shared: Any) -> Any:
    def one(member: Any) -> Any:
        return function(member, *shared)

    return jax.vmap(one)(members) if vectorise else lax.map(one, members)


@partial(jax.jit, static_argnums=0)
def _alone(function: Callable[..., Any], member: Any, shared: Any) -> Any:
    return function(member, *shared)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _spread(
    function: Callable[..., Any], vectorise: bool, mesh: Mesh, members: Any, shared: Any
) -> Any:
    """Each device runs its share of the members, and then every host holds all the results."""
    split, whole = PartitionSpec("members"), PartitionSpec()
    local = partial(_together, function, vectorise)
    run = jax.shard_map(local, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False)
    return lax.with_sharding_constraint(run(members, shared), NamedSharding(mesh, whole))


def _same(tree: Any) -> Any:
    return tree


def _no_mesh() -> Any:
    """A context without the caller's `jax.set_mesh`, since a `Runner` places its own arrays."""
    return jax.set_mesh(None)


def _on_host(tree: Any) -> Any:
    """Leaves as NumPy arrays, which index cheaply, and keys that no device or mesh holds."""

    def leaf(value: Any) -> Any:
        if not checks.is_key(value):
            return np.asarray(value) if isinstance(value, jax.Array) else value
        words = jax.device_get(jax.random.key_data(value))
        with _no_mesh():
            return jax.random.wrap_key_data(words, impl=jax.random.key_impl(value))

    return jax.tree.map(leaf, tree)


def _vectorised(device: Any = None) -> bool:
    return (device or machine.devices()[0]).platform != "cpu"


def _room(device: Any, compiled: Any) -> int:
    """How many calls of `compiled` fit in half of the device's memory: at least one."""
    memory = machine.memory(device) // 2
    use = compiled.memory_analysis()
    return max(1, memory // (use.temp_size_in_bytes + use.output_size_in_bytes + 1))
