"""`sweep`: fit every config with every seed, and score them all on the same rows."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from tqdm import tqdm

from jdbn import parallel, random
from jdbn.core import checks
from jdbn.core.compiling import options_for
from jdbn.core.info import Info
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import take
from jdbn.core.types import Table
from jdbn.data.dataset import VALIDATION, Data
from jdbn.data.reader import Validation
from jdbn.learners.learner import Config, Execution, as_learner
from jdbn.learners.model import Model
from jdbn.learners.running import run_without
from jdbn.many.stacking import stack
from jdbn.many.sweeps import programs
from jdbn.many.sweeps.checkpoint import Checkpoint
from jdbn.many.sweeps.grouping import groups
from jdbn.many.sweeps.result import Score, SweepResult, measured

Configs = Config | Iterable[Config] | Mapping[str, Config]
Fit = tuple[Model, Info, Array]
"""A member's model, its info, and its error, which is infinite if it failed."""


@standard_promotion
def sweep(
    key: Array,
    x: Table | None,
    y: Table,
    configs: Configs,
    seeds: int = 1,
    *,
    weights: Table | None = None,
    validation: Validation = VALIDATION,
    unlabelled: Table | None = None,
    folds: int | None = None,
    score: Score | None = None,
    mesh: Mesh | None = None,
    workers: int | None = None,
    chunk: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> SweepResult:
    """Fit each config `seeds` times, on every core or device.

    No member sees the rows that it is scored on: each splits its own stopping rows off the rest.

    Args:
        key: A JAX random key.
        x: As for `fit`.
        y: As for `fit`.
        configs: A learner, a list of them, or a dict that names them. Their kinds may differ.
        seeds: Fits of each config. Seed j has the same key for every config.
        weights: As for `fit`.
        validation: The rows to score on: a fraction, a row mask or `(x, y)`.
        unlabelled: As for `fit`.
        folds: Score by this many folds of cross-validation instead.
        score: `score(model, x, y)`, lower being better, in place of each config's own error.
        mesh: The devices to use; by default, all of this machine's. If it spans processes, each
            must make the same call, and each gets the whole result.
        workers: The threads on one CPU; by default, as many as its cores and memory allow.
        chunk: The most members between checkpoints, and on an accelerator at once.
        checkpoint: A folder for finished chunks. The same call then resumes from it.
        progress: Whether to show a bar; by default, on a terminal.

    Returns:
        Every member's model, info and score.

    >>> import jdbn
    >>> x, configs = np.linspace(-3, 3, 200), {"few": jdbn.RBF(2), "many": jdbn.RBF(30)}
    >>> sweep(jax.random.key(0), x, np.sin(x), configs, seeds=2).best()
    Model(1-30-1)
    """
    if checks.traced(key, x, y, configs, weights):
        raise ValueError("sweep runs on the host: under jit or vmap, use jdbn.fit and jdbn.stack")
    checks.key(key)
    checks.count("seeds", seeds)
    if chunk is not None:
        checks.count("chunk", chunk)
    names, configs = _named(configs)
    learners = [as_learner(config, "a config") for config in configs]
    readers = dict.fromkeys(learner.reader for learner in learners)
    if len({type(reader) for reader in readers}) > 1:
        raise ValueError("configs mix series and tables: wrap the latter in NARX(config, y_lags=0)")
    arguments = x, y, weights, validation, unlabelled
    prepared = {reader: reader.read(*arguments).for_comparing(configs) for reader in readers}
    rows = len(next(iter(prepared.values())).y)
    if all(learner.pads_rows for learner in learners):
        prepared = {reader: data.padded() for reader, data in prepared.items()}
    data = next(iter(prepared.values()))
    held = _scoring_weights(random.fold(key, 0), data, folds)
    keys = jax.vmap(random.fold, (None, 0))(random.fold(key, 1), np.arange(seeds))
    words = np.asarray(jax.random.key_data(keys))

    shape = len(configs), seeds, len(held)
    grouped = groups(learners)
    code = (list(programs.describe(configs[i], prepared[learners[i].reader])) for i, *_ in grouped)
    store = Checkpoint(checkpoint, chain((configs, data, words, held), code))
    fits = {int(i): fit for ids, batch in store.read() for i, fit in _members(ids, batch)}
    began, compiling = time.perf_counter(), 0.0
    hidden = None if progress is None else not progress
    with tqdm(total=int(np.prod(shape)), initial=len(fits), unit="fit", disable=hidden) as bar:
        for group in grouped:
            every = np.arange(np.prod(shape)).reshape(shape)[group]
            left = ~np.isin(every, list(fits))
            if not left.any():
                continue
            ids, (which, seed, fold) = every[left], np.nonzero(left)
            first = learners[group[0]]
            shared = prepared[first.reader], held
            if first.execution == Execution.HOST:
                chunks = _looped(configs[group[0]], words[seed], fold, shared)
            else:
                start = time.perf_counter()
                batch = take(jax.device_get(stack(configs[i] for i in group)), which)
                members = batch, words[seed], fold
                runner = parallel.Runner(
                    _fit, members, shared, mesh, chunk, workers=workers, options=options_for(data.x)
                )
                chunks, compiling = runner.chunks(), compiling + time.perf_counter() - start
            for results in chunks:
                done, ids = np.split(ids, [len(results[-1])])
                store.write(done[0], (done, results))
                fits.update(_members(done, results))
                bar.update(len(done))

    models, infos, errors = (np.empty(shape, kind) for kind in (object, object, float))
    for index, fit in fits.items():
        models.flat[index], infos.flat[index], errors.flat[index] = fit
    if score is not None:
        for fold, mask in enumerate(held > 0):
            ok = np.isfinite(errors[..., fold])
            errors[..., fold] = measured(score, models[..., fold], ok, *data.rows(mask))
    running = time.perf_counter() - began - compiling
    private = models, infos, score
    scored = held[:, :rows] > 0
    return SweepResult(names, configs, errors, keys, scored, compiling, running, *private)


def _named(configs: Any) -> tuple[list[str], list[Config]]:
    configs = [configs] if hasattr(configs, "fit") else configs
    pairs = configs.items() if isinstance(configs, Mapping) else [(c, c) for c in configs]
    if not pairs:
        raise ValueError("configs is empty: give at least one")
    return [str(name) for name, _ in pairs], [config for _, config in pairs]


def _scoring_weights(key: Array, data: Data, folds: int | None) -> np.ndarray:
    """For each fold, the weights of the rows that it is scored on."""
    merged, originals = _merged(data)
    if folds is None:
        held = np.asarray(_split(merged, key).validation)[None] > 0
        if not held.any():
            raise ValueError("sweep has no rows to score on: raise validation, or give folds")
    else:
        checks.count("folds", folds, least=2)
        used = np.flatnonzero(merged.weights)
        if data.validation_fraction is None or folds > len(used):
            raise ValueError(
                f"folds={folds} needs as many distinct rows, and no validation rows of your own"
            )
        labels = np.full(len(originals), -1)
        labels[used] = data.assign_folds(key, len(used), folds)
        held = labels == np.arange(folds)[:, None]
    return np.asarray(data.weights + data.validation) * held[:, np.asarray(originals)]


@jax.jit
def _merged(data: Data) -> tuple[Data, Array]:
    return data.merged(), data.originals()


@jax.jit
def _split(data: Data, key: Array) -> Data:
    return data.split(key)


def _fit(member: tuple[Config, Array, int], data: Data, held: Array) -> Fit:
    config, words, fold = member
    key = jax.random.wrap_key_data(words, impl=random.IMPL)
    return run_without(key, config, data, held[fold], VALIDATION)


def _looped(config: Config, words: np.ndarray, folds: np.ndarray, shared: tuple) -> Iterator[Fit]:
    """A host learner's members, each as a chunk of one."""
    for word, fold in zip(words, folds, strict=True):
        yield jax.tree.map(lambda leaf: np.asarray(leaf)[None], _fit((config, word, fold), *shared))


def _members(ids: np.ndarray, batch: Fit) -> Iterator[tuple[int, Fit]]:
    return ((int(index), take(batch, n)) for n, index in enumerate(ids))
