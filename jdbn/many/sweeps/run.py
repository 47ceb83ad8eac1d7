"""`sweep`: fit every config with every seed, and score them all on the same rows."""

import numbers
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import jax
import jax.numpy as jnp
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
from jdbn.learners import running
from jdbn.learners.learner import Config, Execution, as_learner
from jdbn.learners.model import Model
from jdbn.many.stacking import stack
from jdbn.many.sweeps import programs
from jdbn.many.sweeps.checkpoint import Checkpoint
from jdbn.many.sweeps.fits import Fits, Score
from jdbn.many.sweeps.grouping import groups, is_padded
from jdbn.many.sweeps.labels import labels
from jdbn.many.sweeps.result import SweepResult
from jdbn.parallel.runner import timed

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
    stopping: float | None = None,
    unlabelled: Table | None = None,
    folds: int | None = None,
    score: Score | None = None,
    separate: bool = False,
    mesh: Mesh | None = None,
    workers: int | None = None,
    chunk: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> SweepResult:
    """Fit each config `seeds` times, on every core or device.

    No member sees the held-out rows: each splits its own stopping rows off the rest.

    If any config of a series has a `horizon`, all are ranked by free runs of the longest. A
    checkpoint keeps each member's time, so `seconds` covers a resumed sweep whole, and
    `run_seconds` only the latest call.

    Args:
        key: A JAX random key.
        x: As for `fit`.
        y: As for `fit`.
        configs: A learner, a list of them, or a dict that names them. Their kinds may differ.
        seeds: Fits of each config. Seed j has the same key for every config.
        weights: As for `fit`.
        validation: The rows to score on: a fraction, a row mask or `(x, y)`. With False, members
            are fitted as by `fit(validation=False)`. Unless there are `folds`, they then train on
            every row, and `scores` are training errors: use `evaluate` on test rows.
        stopping: The `validation` of each member's own fit: a fraction of its rows, or False. By
            default it is a sixth, or False if `validation` is.
        unlabelled: As for `fit`.
        folds: Score by this many folds of cross-validation instead.
        score: `score(model, x, y)`, lower being better, in place of each config's own error.
        separate: Whether to run each config with no others, so that its time is its own. Configs
            that could share a padded program then compile one each.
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
    stopping = _stopping_fraction(stopping, data)
    held = _scoring_weights(random.fold(key, 0), data, folds)
    keys = jax.vmap(random.fold, (None, 0))(random.fold(key, 1), np.arange(seeds))
    words = np.asarray(jax.random.key_data(keys))

    shape = len(configs), seeds, 1 if held is None else len(held)
    grouped = [[index] for index in range(len(configs))] if separate else groups(learners)
    code = (list(programs.describe(configs[i], prepared[learners[i].reader])) for i, *_ in grouped)
    store = Checkpoint(checkpoint, chain((configs, data, words, held, stopping, grouped), code))
    finished = {i: fit for ids, batch in store.read() for i, fit in _members(ids, batch)}
    began, compiling = time.perf_counter(), 0.0
    hidden = None if progress is None else not progress
    with tqdm(total=int(np.prod(shape)), initial=len(finished), unit="fit", disable=hidden) as bar:
        for group in grouped:
            every = np.arange(np.prod(shape)).reshape(shape)[group]
            left = ~np.isin(every, list(finished))
            if not left.any():
                continue
            ids, (which, seed, fold) = every[left], np.nonzero(left)
            first, own = learners[group[0]], [configs[i] for i in group]
            shared = prepared[first.reader], held, stopping
            if first.execution == Execution.HOST:
                chunks, mixed = _looped(own[0], words[seed], fold, shared), np.zeros(1, bool)
            else:
                start = time.perf_counter()
                members = take(jax.device_get(stack(own)), which), words[seed], fold
                runner = parallel.Runner(
                    _fit, members, shared, mesh, chunk, workers=workers, options=options_for(data.x)
                )
                chunks, compiling = runner.timed_chunks(), compiling + time.perf_counter() - start
                mixed = is_padded(own) | (len(own) > 1 and not runner.threaded)
            mixed = mixed[which]
            for results, seconds in chunks:
                (done, ids), (flags, mixed) = (np.split(a, [len(seconds)]) for a in (ids, mixed))
                batch = *results, seconds, flags
                store.write(int(done[0]), (done, batch))
                finished.update(_members(done, batch))
                bar.update(len(done))

    fits = Fits.gathered(finished, shape)
    scored = np.zeros((1, rows), bool) if held is None else held[:, :rows] > 0
    errors = fits.errors if score is None else fits.measured_by_fold(score, data, scored)
    elapsed = time.perf_counter() - began - compiling
    return SweepResult(names, configs, errors, keys, scored, compiling, elapsed, fits, data, score)


def _named(configs: Any) -> tuple[list[str], list[Config]]:
    given = configs.values() if isinstance(configs, Mapping) else configs
    values: list[Any] = [configs] if hasattr(configs, "fit") else list(given)
    if not values:
        raise ValueError("configs is empty: give at least one")
    return list(map(str, configs)) if isinstance(configs, Mapping) else labels(values), values


def _stopping_fraction(stopping: float | None, data: Data) -> float:
    """The fraction of its rows that each member splits off."""
    if stopping is None:
        return 0.0 if data.validation_fraction == 0 else VALIDATION
    if stopping is False:
        return 0.0
    if not isinstance(stopping, numbers.Real) or not 0 <= stopping < 1:
        raise ValueError(f"stopping={stopping!r}: give a fraction in [0, 1), or False")
    return float(stopping)


def _scoring_weights(key: Array, data: Data, folds: int | None) -> np.ndarray | None:
    """For each fold, the weights of the rows that it is scored on; None if none are held out."""
    if folds is None and data.validation_fraction == 0:
        return None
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
        fold = np.full(len(originals), -1)
        fold[used] = data.assign_folds(key, len(used), folds)
        held = fold == np.arange(folds)[:, None]
    return np.asarray(data.weights + data.validation) * held[:, np.asarray(originals)]


@jax.jit
def _merged(data: Data) -> tuple[Data, Array]:
    return data.merged(), data.originals()


@jax.jit
def _split(data: Data, key: Array) -> Data:
    return data.split(key)


def _fit(member: tuple[Config, Array, int], data: Data, held: Array | None, stopping: float) -> Fit:
    config, words, fold = member
    key = jax.random.wrap_key_data(words, impl=random.IMPL)
    if held is not None:
        return running.run_without(key, config, data, held[fold], stopping)
    model, info, _ = running.run_without(key, config, data, 0 * data.weights, stopping)
    error = running.score(model, data.with_loss(as_learner(config).loss), data.weights)
    return model, info, jnp.where(info.ok & jnp.isfinite(error), error, jnp.inf)


def _looped(
    config: Config, words: np.ndarray, folds: np.ndarray, shared: tuple
) -> Iterator[tuple[Fit, np.ndarray]]:
    """A host learner's members, each as a timed chunk of one."""
    for word, fold in zip(words, folds, strict=True):
        result = timed(_fit, (config, word, fold), *shared)
        yield jax.tree.map(lambda leaf: np.asarray(leaf)[None], result)


def _members(ids: np.ndarray, batch: tuple) -> Iterator[tuple[int, tuple]]:
    return ((int(index), take(batch, n)) for n, index in enumerate(ids))
