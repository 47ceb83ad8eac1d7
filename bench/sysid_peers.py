"""SysIdentPy and jax-sysid, the peers for free-run identification, each in its own interpreter.

Both pin older versions of NumPy or JAX than jdbn uses, so `peer_runs` runs this file as a script
under another Python. It imports nothing from jdbn or `bench`. To make the environments:

    uv venv -p 3.14 sysidentpy && uv pip install -p sysidentpy sysidentpy
    uv venv -p 3.12 jax-sysid && uv pip install -p jax-sysid jax-sysid

Each peer's settings are chosen by free runs on the last fifth of each training record, and the
winner is fitted again on all the rows. The script receives no test outputs but the starting ones.
"""

import contextlib
import importlib
import importlib.metadata
import io
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

type Record = tuple[np.ndarray, np.ndarray]  # u and y
type Simulator = Callable[[np.ndarray, np.ndarray], np.ndarray]  # u and the starting y, to all y
type Trainer = Callable[[list[Record]], Simulator]

# What a user who knows each plant would tell a peer: its physical order. EMPS is sampled far faster
# than its dynamics, and integrates, so a fit to one long run holds only from its own first state.
KNOWN: dict[str, dict[str, int]] = {
    "wiener_hammerstein": {"states": 6},
    "silverbox": {"states": 2},
    "tanks": {"states": 2},
    "emps": {"states": 2, "stride": 5, "pieces": 5},
    "ced": {"states": 3},
    "cstr": {"states": 2},
}

_MOST_ROWS = 10_000  # the leading rows kept of a training record, so a fit takes about a minute

# Pairs of lags and degree. Larger ones have thousands of candidate terms, and take many minutes.
_POLYNOMIALS = (2, 1), (4, 1), (10, 1), (2, 2), (4, 2), (10, 2), (2, 3), (4, 3)
_MOST_AIC_TERMS = 30  # order selection takes time quadratic in this
_FIXED_TERMS = 15, 60  # AIC stops at its first rise and ignores free runs, so try these sizes too

_HIDDEN = 16  # units in each residual network, as in a layer of jdbn's default
_SHORT = 2000  # rows below which those networks can overfit, and several fits are affordable
_PENALTIES = 1e-3, 1e-4, 1e-5  # around the 1e-4 of jax-sysid's examples
_SLIGHT_PENALTY = 1e-8  # for long records, where 1e-4 would exceed the squared error
_ADAM_STEPS, _LBFGS_STEPS = 300, 2000  # about a minute on `_MOST_ROWS` rows
_LBFGS_MEMORY = 50  # the default is 10; a free run's loss is ill-conditioned
_STATE_PRIOR = 1e-3  # jax-sysid's default `rho_x0`; at 1e-8, its Kalman smoother can return NaN
_JITTER = 1e-8  # keeps whitening finite when a linear model leaves a state unused


class Task(NamedTuple):
    """The arguments of `peer_runs` that the script needs."""

    name: str
    start: int
    seed: int
    states: int
    stride: int
    pieces: int
    quick: bool


def peer_runs(
    name: str,
    python: str | Path,
    train: Sequence[Record],
    test: Sequence[Record],
    start: int,
    seed: int = 0,
    *,
    states: int = 4,
    stride: int = 1,
    pieces: int = 1,
    quick: bool = False,
) -> tuple[list[np.ndarray], float]:
    """Fit a peer in another interpreter, and run it freely over each test record.

    Args:
        name: "sysidentpy" or "jax-sysid".
        python: An interpreter that has that package.
        train: Pairs of u and y, each (steps,) or (steps, columns). The first 10,000 rows of each
            are used, counted after the `stride`.
        test: Such pairs. The peer sees only the first `start` rows of each y.
        start: The number of measured outputs that start a run.
        seed: The seed of jax-sysid's first weights. SysIdentPy draws nothing.
        states: The order of jax-sysid's model.
        stride: Model one step in this many, and interpolate the runs.
        pieces: The experiments, each with its own first state, that jax-sysid makes of a record.
        quick: Try one setting with few iterations, to check that the peer works.

    Returns:
        A run shaped like each test y, infinite where it diverged, and the seconds that the fit
        took. These include the choice of settings and compilation, but not imports.

    >>> x, y, x_test, y_test = jdbn.datasets.tanks()  # doctest: +SKIP
    >>> (run,), seconds = peer_runs(
    ...     "jax-sysid", "jax-sysid/bin/python", [(x, y)], [(x_test, y_test)], 50, **KNOWN["tanks"]
    ... )  # doctest: +SKIP
    """
    if name not in _PEERS:
        raise ValueError(f"name={name!r}: give one of {', '.join(map(repr, _PEERS))}")
    if start < 2 * stride:
        raise ValueError(f"start={start}: give at least {2 * stride}, which is two strides")
    task = Task(name, start, seed, states, stride, pieces, quick)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _save(folder / "train.npz", train)
        _save(folder / "test.npz", [(u, y[:start]) for u, y in test])
        # -I keeps this interpreter's PYTHONPATH from the peer.
        subprocess.run([python, "-I", __file__, folder, json.dumps(task)], check=True)
        with np.load(folder / "runs.npz") as saved:
            runs = [saved[f"arr_{i}"].reshape(np.shape(y)) for i, (_, y) in enumerate(test)]
            return runs, float(saved["seconds"])


def _save(path: Path, records: Sequence[Record]) -> None:
    np.savez(path, *(np.asarray(a, float).reshape(len(a), -1) for pair in records for a in pair))


def _load(path: Path) -> list[Record]:
    with np.load(path) as saved:
        return [(u, y) for u, y in itertools.batched(saved.values(), 2)]


def _sysidentpy(task: Task, rows: int) -> Iterator[tuple[str, Trainer]]:
    """Polynomial NARX models whose terms FROLS picks, over a grid of lags, degrees and sizes."""
    grid = itertools.product(_POLYNOMIALS, (None, *_FIXED_TERMS))
    for (lags, degree), terms in grid:
        if lags <= task.start:
            label = f"{lags} lags, degree {degree}, terms: {terms or 'by AIC'}"
            yield label, partial(_fit_polynomials, lags, degree, terms)


def _fit_polynomials(lags: int, degree: int, terms: int | None, records: list[Record]) -> Simulator:
    """One model for each output, since SysIdentPy fits a single output."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    records, reach = list(itertools.starmap(_delayed, records)), lags + 1
    inputs, outputs = map(np.vstack, zip(*records, strict=True))
    within = np.concatenate([np.arange(len(y)) >= reach for _, y in records])[:, None]

    class Joined(FROLS):
        """FROLS on records laid end to end, without the rows whose lags cross a join."""

        def run_mss_algorithm(self, psi: np.ndarray, y: np.ndarray, count: int) -> tuple:
            target = y * within
            return *super().run_mss_algorithm(psi * within[reach:], target, count), target[reach:]

    width = inputs.shape[1]
    available = math.comb(lags + reach * width + degree, degree)
    models = [
        (FROLS if len(records) == 1 else Joined)(
            ylag=lags,
            xlag=reach if width == 1 else [list(range(1, reach + 1))] * width,
            basis_function=Polynomial(degree),
            estimator=LeastSquares(),
            order_selection=terms is None,
            n_info_values=min(_MOST_AIC_TERMS, available),
            n_terms=terms and min(terms, available),
        ).fit(X=inputs, y=column[:, None])
        for column in outputs.T
    ]

    def simulate(u: np.ndarray, y_start: np.ndarray) -> np.ndarray:
        u, y_start = _delayed(u, y_start)
        first = len(y_start) - reach  # `predict` starts from the first `reach` outputs it is given
        runs = [m.predict(X=u[first:], y=y_start[first:, [i]]) for i, m in enumerate(models)]
        return np.vstack([y_start[:first], np.hstack(runs)])[1:]

    return simulate


def _delayed(u: np.ndarray, y: np.ndarray) -> Record:
    """y one step late. SysIdentPy's lags of u start at 1, and so it reads u(t), as `NARX` does."""
    return np.vstack([u, u[-1:]]), np.vstack([y[:1], y])


def _jax_sysid(task: Task, rows: int) -> Iterator[tuple[str, Trainer]]:
    """Residual state-space models: one for a long record, and one a penalty for a short one."""
    for index, penalty in enumerate(_PENALTIES if rows < _SHORT else [_SLIGHT_PENALTY]):
        seed = task.seed * len(_PENALTIES) + index
        yield f"{task.states} states, penalty {penalty}", partial(_fit_states, task, penalty, seed)


def _fit_states(task: Task, penalty: float, seed: int, records: list[Record]) -> Simulator:
    """A linear model, and then the residual network of jax-sysid's README, started from it."""
    import jax
    from jax_sysid.models import LinearModel, Model

    inputs, outputs = (
        [piece for table in tables for piece in np.array_split(table, task.pieces)]
        for tables in zip(*records, strict=True)
    )
    nx, ny, nu = task.states, outputs[0].shape[1], inputs[0].shape[1]

    def train(model: Any, adam: int, lbfgs: int) -> None:
        model.loss(rho_x0=penalty, rho_th=penalty)
        adam, lbfgs = (0, 20) if task.quick else (adam, lbfgs)
        model.optimization(adam_epochs=adam, lbfgs_epochs=lbfgs, memory=_LBFGS_MEMORY, iprint=-1)
        model.fit(outputs, inputs)

    def layer(z: jax.Array, a: jax.Array, w: jax.Array, b: jax.Array, v: jax.Array) -> jax.Array:
        return a @ z + v @ jax.numpy.tanh(w @ z + b)

    def next_state(x: jax.Array, u: jax.Array, params: list) -> jax.Array:
        return layer(jax.numpy.concatenate([x, u]), *params[:4]) + params[4]

    def output(x: jax.Array, u: jax.Array, params: list) -> jax.Array:
        return layer(x, *params[5:9]) + params[9]

    def around(matrix: np.ndarray) -> list[np.ndarray]:
        """The weights of a `layer` and its bias, whose output starts as that of `matrix`."""
        rows, columns = matrix.shape
        w, b = 0.5 * rng.normal(size=(_HIDDEN, columns)), 0.5 * rng.normal(size=_HIDDEN)
        return [matrix, w, b, np.zeros((rows, _HIDDEN)), np.zeros(rows)]

    linear, rng = LinearModel(nx, ny, nu, seed=seed), np.random.default_rng(seed)
    train(linear, 0, _LBFGS_STEPS // 2)
    a, b, c, _ = linear.ssdata()
    first = np.reshape(linear.x0, (-1, nx))
    # Whiten the states, so that no tanh saturates and the networks see every direction.
    states = np.vstack([linear.predict(*pair)[1] for pair in zip(first, inputs, strict=True)])
    root = np.linalg.cholesky(np.cov(states.T).reshape(nx, nx) + _JITTER * np.eye(nx))
    transition = np.linalg.solve(root, np.hstack([a @ root, b]))
    model = Model(nx, ny, nu, state_fcn=jax.jit(next_state), output_fcn=jax.jit(output))
    model.init([*around(transition), *around(c @ root)], x0=list(np.linalg.solve(root, first.T).T))
    train(model, _ADAM_STEPS, _LBFGS_STEPS)

    def simulate(u: np.ndarray, y_start: np.ndarray) -> np.ndarray:
        options = {"verbosity": False, "LBFGS_refinement": True, "LBFGS_rho_x0": penalty}
        x0 = model.learn_x0(u[: len(y_start)], y_start, rho_x0=_STATE_PRIOR, **options)
        return np.asarray(model.predict(x0, u)[0])

    return simulate


# Each peer's module, to import before the clock starts, and its candidates.
_PEERS = {
    "sysidentpy": ("sysidentpy.model_structure_selection", _sysidentpy),
    "jax-sysid": ("jax_sysid.models", _jax_sysid),
}


def _error(simulate: Simulator, records: list[Record], start: int) -> float:
    """The RMSE of free runs after their starting outputs; infinite if one diverges."""
    errors = np.vstack([(simulate(u, y[:start]) - y)[start:] for u, y in records])
    return float(np.nan_to_num(np.sqrt(np.mean(errors**2)), nan=np.inf, posinf=np.inf))


def _choose(task: Task, records: list[Record]) -> tuple[str, Simulator]:
    """The label and the model of the candidate whose free runs on held-out rows are best."""
    candidates = dict(_PEERS[task.name][1](task, sum(len(y) for _, y in records)))
    if task.quick or len(candidates) == 1:
        label, train = next(iter(candidates.items()))
        return label, train(records)
    cuts = [(u, y, len(y) * 4 // 5) for u, y in records]
    early = [(u[:cut], y[:cut]) for u, y, cut in cuts]
    late = [(u[cut - task.start :], y[cut - task.start :]) for u, y, cut in cuts]
    error = partial(_error, records=late, start=task.start)
    models = {label: train(early) for label, train in candidates.items()}
    label = min(models, key=lambda label: error(models[label]))
    # A refit can pick other terms or another minimum, and be unstable.
    return label, min(candidates[label](records), models[label], key=error)


def _decimated(record: Record, stride: int) -> Record:
    """Every `stride`-th output, and the mean input until the next."""
    u, y = record
    u = np.pad(u, [(0, -len(u) % stride), (0, 0)], "edge")
    return u.reshape(-1, stride, u.shape[1]).mean(1), y[::stride]


def _interpolated(run: np.ndarray, stride: int, steps: int) -> np.ndarray:
    times = stride * np.arange(len(run))
    return np.column_stack([np.interp(np.arange(steps), times, column) for column in run.T])


def main(folder: Path, task: Task) -> None:
    """Fit the records in `folder`, and write the free runs there."""
    importlib.import_module(_PEERS[task.name][0])
    warnings.simplefilter("ignore")  # some candidates overflow, and lose
    records = [_decimated(record, task.stride) for record in _load(folder / "train.npz")]
    (u_mean, u_std), (y_mean, y_std) = (
        (table.mean(0), table.std(0)) for table in map(np.vstack, zip(*records, strict=True))
    )

    def standardised(u: np.ndarray, y: np.ndarray) -> Record:
        return (u - u_mean) / u_std, (y - y_mean) / y_std

    records = [standardised(u[:_MOST_ROWS], y[:_MOST_ROWS]) for u, y in records]
    task = task._replace(start=math.ceil(task.start / task.stride))
    began, began_cpu = time.perf_counter(), time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):  # jax-sysid prints at any verbosity
        label, simulate = _choose(task, records)
    seconds, cpu = time.perf_counter() - began, time.process_time() - began_cpu
    runs = []
    for u, y_start in _load(folder / "test.npz"):
        run = simulate(*standardised(*_decimated((u, y_start), task.stride))) * y_std + y_mean
        run = _interpolated(run, task.stride, len(u))
        run[: len(y_start)] = y_start
        runs.append(np.where(np.isfinite(run), run, np.inf))
    np.savez(folder / "runs.npz", *runs, seconds=seconds)
    version = importlib.metadata.version(task.name)
    print(f"note: {task.name} {version} took {cpu:.1f} CPU seconds, and chose {label}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Task(*json.loads(sys.argv[2])))
