"""Kernel launches, host synchronisations and memory on an H100, from its compiler alone."""

import inspect
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import topologies
from jax.stages import Compiled

import jdbn
from bench import hlo
from bench.harness import Row, figure, installed, study
from bench.studies.emd import noisy_tones
from bench.studies.mic import related_columns
from jdbn.core import checks, machine
from jdbn.core.numerics import largest_in_batch

# An H100 SXM with 80 GB, as XLA's GpuTargetConfigProto describes a device.
_H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 12 minor: 8 }
dnn_version_info { major: 9 minor: 7 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 84929347584  memory_bandwidth: 3352320000000
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}
"""
_MARKED_LOOP = re.compile(r"(loop_\w+)\)*/while$")  # `vmap` puts a scope's name in brackets
KEY = jax.random.key(0)


class Work(NamedTuple):
    """A call `function(varied, *shared)`. Under `vmap`, only the first argument is batched.

    Attributes:
        label: The row's name in the table.
        function: What a user calls.
        varied: A key, or an array.
        shared: The other arguments.
        steps: The counts are divided by this.
    """

    label: str
    function: Callable[..., Any]
    varied: Any
    shared: tuple[Any, ...]
    steps: int = 1

    def batched(self, members: int) -> "Work":
        """The same call under `vmap`, with a key or a copy of the array for each member."""
        if checks.is_key(self.varied):
            varied = jax.random.split(self.varied, members)
        else:
            varied = np.stack([self.varied] * members)
        function = jax.vmap(self.function, (0, *[None] * len(self.shared)))
        return self._replace(function=function, varied=varied)


def _cd() -> Work:
    config, v = jdbn.CD(epochs=50, batch_size=32), np.zeros((1024, 8), np.float32)

    def train(key: Array, v: Array) -> Any:
        return jdbn.rbm.train(key, jdbn.rbm.init(key, 8, 32), v, config)

    steps = config.epochs * len(v) // config.batch_size
    return Work("CD-1, 1024 x 8 to 32, a step", train, KEY, (v,), steps)


def _pls() -> Work:
    table = np.random.default_rng(0).normal(size=(1000, 33)).astype(np.float32)
    x, y = table[:, 1:], table.sum(1)
    return Work("PLS, 1000 x 32, 10 components", partial(jdbn.pls.fit, components=10), x, (y,))


def _plant() -> tuple[np.ndarray, ...]:
    return tuple(np.asarray(array, np.float32) for array in jdbn.datasets.plant()[:2])


def _fit(tuner: type | None = None) -> Work:
    config = jdbn.DBN(finetune=tuner()) if tuner else jdbn.DBN()
    label = f"`fit` with `{tuner.__name__}`" if tuner else "Default `fit`, with `PLSR`"
    return Work(label, partial(jdbn.fit, config=config), KEY, _plant())


def _free_run() -> Work:
    u, y = np.float32(noisy_tones(800)).reshape(2, -1)
    # The program depends only on the model's shapes, so training is left out.
    model, _ = jdbn.fit(KEY, u, y, jdbn.NARX(jdbn.DBN(pretrain=None, finetune=None), 8, 9))

    def simulate(u: Array, start: Array, model: Any) -> Any:
        return jdbn.series.simulate(model, u, start)

    return Work("A free run, 400 steps", simulate, u, (y[:50], model))


def _eemd() -> Work:
    return Work("EEMD, 1024 points", jdbn.emd.eemd, KEY, (np.float32(noisy_tones(1024)),))


def _mic() -> Work:
    x = np.float32(related_columns(1000, 12))
    return Work("MIC, all pairs of 1000 x 12", jdbn.selection.mic_matrix, x, ())


WORKS: dict[str, Callable[[], Work]] = {
    "cd": _cd,
    "pls": _pls,
    "fit": _fit,
    "lm": partial(_fit, jdbn.LM),
    "backprop": partial(_fit, jdbn.Backprop),
    "frozen": partial(_fit, jdbn.FrozenPLSR),
    "free_run": _free_run,
    "eemd": _eemd,
    "mic": _mic,
}


@study
def launches(
    quick: bool, works: tuple[str, ...] = tuple(WORKS), members: tuple[int, ...] = (1, 16)
) -> Iterator[Row]:
    """Launches, host synchronisations and memory of programs compiled for an H100.

    This needs the `cuda` extra, and JAX_PLATFORMS=cpu where there is no GPU. Each work is compiled
    under `jit`, in its accelerator form; more than one member means `vmap`. Fits are on the plant.
    The counts come from the optimised HLO. A loop of unknown length gets its mean trip count from
    a run of the same form on the default device. A range spans the cheapest and the costliest
    branch of each conditional. Memory is the working space that XLA reserves.
    """
    if unknown := set(works) - set(WORKS):
        raise ValueError(f"works={sorted(unknown)}: choose from {', '.join(WORKS)}")
    if not installed("jax_cuda13_plugin"):
        return
    for name in works[:1] if quick else works:
        alone = WORKS[name]()
        for count in members[:1] if quick else members:
            work = alone if count == 1 else alone.batched(count)
            yield {"Work": work.label, "Members": count, **measure(work)}


def measure(work: Work) -> Row:
    """The counts for one call."""
    compiled = compile_for_h100(work)
    counted = count_trips(work) if hlo.unknown_loops(compiled) else {}

    def trips(source: str) -> float:
        mark = _MARKED_LOOP.search(source)
        if mark is None:
            print(f"note: the loop {source} is not jdbn's, and is counted as one trip")
        return counted.get(mark[1], 0) if mark else 1

    def span(*counts: float) -> str:
        each = (count / work.steps for count in counts)
        return " to ".join(dict.fromkeys(f"{n:,.0f}" if n > 100 else figure(n) for n in each))

    least, most = (hlo.cost(compiled, trips, branch) for branch in (min, max))
    return {
        "Kernels": hlo.kernels(compiled),
        "Launches": span(least.launches, most.launches),
        "Synchronisations": span(least.synchronisations, most.synchronisations),
        "Memory (MB)": figure(compiled.memory_analysis().temp_size_in_bytes / 1e6),
    }


def compile_for_h100(work: Work) -> Compiled:
    """The program that an H100 would run. It cannot be run here."""
    try:
        found = topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology="1x1x1")
    except NotImplementedError as error:
        error.add_note("with no GPU, the CUDA plug-in loads only if you set JAX_PLATFORMS=cpu")
        raise
    h100 = jax.sharding.SingleDeviceSharding(found.devices[0])
    with _marked_loops():
        program = jax.jit(work.function, in_shardings=h100, out_shardings=h100)
        shapes = jax.eval_shape(lambda: (work.varied, *work.shared))
        return program.lower(*shapes).compile()


def count_trips(work: Work) -> dict[str, float]:
    """Run the work, and return the mean trip count of each marked loop."""
    counts: dict[str, list[int]] = defaultdict(list)
    with _marked_loops(lambda mark, trips: counts[mark].append(max(int(trips), 0))):
        jax.block_until_ready(jax.jit(work.function)(work.varied, *work.shared))
    jax.effects_barrier()
    return {mark: statistics.mean(trips) for mark, trips in counts.items()}


@contextmanager
def _marked_loops(record: Callable[[str, Array], None] | None = None) -> Iterator[None]:
    """Trace accelerator forms, with each loop in a scope named for its place in the source.

    If `record` is given, it is called with the mark and the trip count after each run of a loop.
    """
    plain_while, plain_fori = lax.while_loop, lax.fori_loop

    def report(mark: str, trips: Any) -> None:
        if record:  # a batched loop runs until all its members finish
            jax.debug.callback(partial(record, mark), largest_in_batch(jnp.asarray(trips)))

    def while_loop(unfinished: Callable[..., Any], body: Callable[..., Any], start: Any) -> Any:
        with jax.named_scope(mark := _caller()):
            if not record:
                return plain_while(unfinished, body, start)
            trips, end = plain_while(
                lambda s: unfinished(s[1]), lambda s: (s[0] + 1, body(s[1])), (0, start)
            )
        report(mark, trips)
        return end

    def fori_loop(lower: Any, upper: Any, *rest: Any, **options: Any) -> Any:
        with jax.named_scope(mark := _caller()):
            if checks.traced(lower, upper):
                report(mark, upper - lower)
            return plain_fori(lower, upper, *rest, **options)

    jax.clear_caches()  # a cached trace would keep the loops that it was made with
    with (
        machine.as_accelerator(),
        mock.patch.multiple(lax, while_loop=while_loop, fori_loop=fori_loop),
    ):
        yield
    jax.clear_caches()


def _caller() -> str:
    """A name for the line that called the function that calls this one."""
    frame = inspect.stack(context=0)[2]
    return f"loop_{Path(frame.filename).stem}_{frame.lineno}"
