"""One function over many members, in the way that suits the device.

XLA runs a small model on one CPU core, and `vmap` hardly helps there, so a CPU gets a thread for
each core. An accelerator gets `vmap`, in chunks that fit its memory. A mesh gets either on each
of its devices.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jdbn.core import caches, checks, machine
from jdbn.core.numerics import ceil_div
from jdbn.core.tree import take

_CHUNK_SECONDS = 2.0  # threads hand over their results this often, so a kill loses little
_SERIAL_CHUNK = 8  # members for each CPU device in a chunk: enough to hide the cost of a call
_WORKSPACE = 256  # a generous guess at a member's memory, as a multiple of its inputs and outputs


def map[T](
    function: Callable[..., T],
    members: object,
    *shared: object,
    mesh: Mesh | None = None,
    batch: int = 1,
    workers: int | None = None,
) -> T:
    """`function(member, *shared)` for each member, on every core or device. It works under `jit`.

    Args:
        function: A function that JAX can compile. Define it once, so that it compiles once.
        members: A pytree whose leaves have a leading axis of members.
        *shared: More arguments, the same for every member.
        mesh: The devices to spread over; by default, all of this machine's.
        batch: How many members a CPU thread takes at once under `vmap`. More than one pays when
            their operations are tiny.
        workers: The threads on one CPU; by default, as many as its cores and memory allow.

    Returns:
        The results, stacked as by `vmap`.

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


@dataclass(frozen=True)
class _Batched[T]:
    """`function` under `vmap`. Equal wrappers share a compilation, as fresh closures would not."""

    function: Callable[..., T]

    def __call__(self, members: object, *shared: object) -> T:
        return _together(self.function, True, members, shared)


class Runner[T]:
    """`function`, compiled for these members. `chunks` runs it.

    Args:
        function: As for `map`.
        members: As for `map`.
        shared: As for `map`, in a tuple.
        mesh: The devices to spread over; by default, all of this machine's or JAX's default one.
        chunk: The most members in a chunk; by default, what memory and time suggest.
        vectorise: Whether a device runs its members under `vmap`; by default, if it is no CPU.
        workers: The threads on one CPU; by default, as many as its cores and memory allow.
        options: XLA's options for the program that those threads run.

    >>> runner = Runner(lambda x, power: x**power, np.arange(3.0), (2,), chunk=2)
    >>> [chunk.tolist() for chunk in runner.chunks()]
    [[0.0, 1.0], [4.0]]
    """

    def __init__(
        self,
        function: Callable[..., T],
        members: object,
        shared: tuple[object, ...],
        mesh: Mesh | None = None,
        chunk: int | None = None,
        vectorise: bool | None = None,
        workers: int | None = None,
        options: dict[str, str | bool | int] | None = None,
    ) -> None:
        if workers is not None:
            checks.count("workers", workers)
        devices = machine.devices() if mesh is None else list(mesh.devices.flat)
        vectorise = _vectorised(devices[0]) if vectorise is None else vectorise
        self.load(members)
        shared = _as_numpy(shared)
        self.threaded = len(devices) == 1 and not vectorise
        self.mesh = Mesh(np.array(devices), ("members",))

        with _no_mesh():
            if self.threaded:
                self.shared = jax.device_put(shared, devices[0])
                lowered = _alone.lower(function, take(self.members, 0), self.shared)
                self.compiled = lowered.compile(options)
                self.workers = workers or min(machine.cores(), _capacity(devices[0], self.compiled))
                self.size = chunk or self.count
            else:
                self._compile_spread(function, shared, vectorise, chunk)

    def _compile_spread(
        self, function: Callable[..., T], shared: object, vectorise: bool, chunk: int | None
    ) -> None:
        self.shared = self._placed(shared)

        def compile_for(most: int) -> None:
            rounds = ceil_div(self.count, most)  # equal chunks share a compilation and waste little
            self.size = self.mesh.size * ceil_div(self.count, rounds * self.mesh.size)
            spread = _spread.lower(function, vectorise, self.mesh, self._batch(0), self.shared)
            self.compiled = spread.compile()

        if chunk or not vectorise:
            compile_for(chunk or self.mesh.size * _SERIAL_CHUNK)
            return
        device = jax.local_devices(backend=self.mesh.devices[0].platform)[0]
        alone = _alone.trace(function, take(self.members, 0), shared)
        # Measuring one member's memory takes a compilation of its own, which small members skip.
        guess = _WORKSPACE * _bytes((alone.in_avals, alone.out_info)) * self.count
        if guess <= self.mesh.size * machine.memory(device):
            compile_for(self.count)
            if _use(self.compiled) <= machine.memory(device) // 2:
                return
        compile_for(self.mesh.size * _capacity(device, alone.lower().compile()))

    def load(self, members: object) -> None:
        """Take any number of other members, shaped like the first, with no new compilation."""
        self.members, self.count = _as_numpy(members), len(jax.tree.leaves(members)[0])

    def chunks(self) -> Iterator[T]:
        """The results of consecutive members, stacked as NumPy arrays."""
        return (results for results, _ in self.timed_chunks())

    def timed_chunks(self) -> Iterator[tuple[T, np.ndarray]]:
        """`chunks`, each with its members' seconds.

        A thread times each member. Otherwise the members run in one call, and each is given an
        equal share of its device's time.
        """
        if self.threaded:
            yield from self._threads()
            return
        for start in range(0, self.count, self.size):
            with _no_mesh():
                results, seconds = timed(self.compiled, self._batch(start), self.shared)
            count = min(self.size, self.count - start)
            yield take(results, slice(count)), np.full(count, seconds * self.mesh.size / self.size)

    def _batch(self, start: int) -> object:
        """A chunk of members. A short one repeats the last, so that it divides evenly."""
        index = np.minimum(np.arange(start, start + self.size), self.count - 1)
        return self._placed(take(self.members, index))

    def _placed(self, tree: object) -> object:
        everywhere = NamedSharding(self.mesh, PartitionSpec())
        return jax.jit(_same, out_shardings=everywhere)(_as_numpy(tree))

    def _threads(self) -> Iterator[tuple[T, np.ndarray]]:
        x64 = jax.config.read("jax_enable_x64")

        def work(index: int) -> tuple[T, float]:
            with jax.enable_x64(x64):  # the setting is local to a thread
                return timed(self.compiled, take(self.members, index), self.shared)

        pool, done, due = ThreadPoolExecutor(self.workers), [], time.monotonic() + _CHUNK_SECONDS
        try:
            for number, result in enumerate(pool.map(work, range(self.count)), 1):
                done.append(result)
                if len(done) == self.size or number == self.count or time.monotonic() > due:
                    yield jax.tree.map(lambda *leaves: np.stack(leaves), *done)
                    done, due = [], time.monotonic() + _CHUNK_SECONDS
        finally:
            pool.shutdown(cancel_futures=True)


def timed[T](function: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """The result of a call as NumPy arrays, and the seconds until it was ready."""
    start = time.perf_counter()
    result = jax.device_get(function(*arguments))
    return result, time.perf_counter() - start


def _together[T](function: Callable[..., T], vectorise: bool, members: object, shared: tuple) -> T:
    def one(member: object) -> T:
        return function(member, *shared)

    return jax.vmap(one)(members) if vectorise else lax.map(one, members)


@caches.droppable
@partial(jax.jit, static_argnums=0)
def _alone[T](function: Callable[..., T], member: object, shared: tuple) -> T:
    return function(member, *shared)


@caches.droppable
@partial(jax.jit, static_argnums=(0, 1, 2))
def _spread[T](
    function: Callable[..., T], vectorise: bool, mesh: Mesh, members: object, shared: tuple
) -> T:
    """Each device runs its share of the members, and then every process holds all the results."""
    split, whole = PartitionSpec("members"), PartitionSpec()
    local = partial(_together, function, vectorise)
    run = jax.shard_map(local, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False)
    return lax.with_sharding_constraint(run(members, shared), NamedSharding(mesh, whole))


def _same[T](tree: T) -> T:
    return tree


def _no_mesh() -> AbstractContextManager[object]:
    """A context without the caller's `jax.set_mesh`, since a `Runner` places its own arrays."""
    return jax.set_mesh(None)


def _as_numpy[T](tree: T) -> T:
    """Leaves as NumPy arrays, which index cheaply, and keys that no device or mesh holds."""

    def leaf(value: jax.Array) -> object:
        if not checks.is_key(value):
            return np.asarray(value) if isinstance(value, jax.Array) else value
        words = jax.device_get(jax.random.key_data(value))
        with _no_mesh():
            return jax.random.wrap_key_data(words, impl=jax.random.key_impl(value))

    return jax.tree.map(leaf, tree)


def _vectorised(device: Any = None) -> bool:
    return (device or machine.devices()[0]).platform != "cpu"


def _capacity(device: Any, compiled: jax.stages.Compiled) -> int:
    """How many calls of `compiled` fit in half of the device's memory: at least one."""
    return max(1, machine.memory(device) // 2 // (_use(compiled) + 1))


def _use(compiled: jax.stages.Compiled) -> int:
    """The bytes that one call needs on each device, beside its arguments."""
    use: Any = compiled.memory_analysis()
    return use.temp_size_in_bytes + use.output_size_in_bytes


def _bytes(shapes: object) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
