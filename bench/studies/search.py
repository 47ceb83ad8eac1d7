"""The structure searches beside random search and the default, and against Optuna."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import jdbn
from bench import peers
from bench.harness import Row, clock, figure, installed, rmse, seconds, spread, study
from jdbn import datasets
from jdbn.datasets import Split
from jdbn.search import PSO, Annealing, Greedy, Increments, LayerWise, RandomSearch
from jdbn.search import ReconstructionError as Reconstruction


def digits(seed: int) -> Split:
    """scikit-learn's 8 x 8 digits, with a random quarter as the test."""
    x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=seed)
    return Split(x, y, x_test, y_test)


def tested(seed: int, config: Any, split: Split) -> tuple[float, Any, Any]:
    """The test RMSE or error in per cent, the model and its info."""
    model, info = jdbn.fit(jax.random.key(seed), split.x_train, split.y_train, config)
    predicted = np.asarray(jdbn.predict(model, split.x_test))
    wrong = 100 * float(np.mean(predicted != split.y_test))
    return wrong if config.classes else rmse(predicted, split.y_test), model, info


def searches(config: jdbn.DBN, fits: int, depth: int) -> dict[str, Any]:
    """Each search, with a budget of so many fits."""
    limits = {"config": config, "budget": fits, "depth": (1, depth)}
    return {
        "`RandomSearch`": RandomSearch(**limits),
        "`Annealing`": Annealing(**limits),
        "`PSO`": PSO(**limits),
        "`Greedy`": Greedy(**limits),
        "`LayerWise`: weighted error, bisection": LayerWise(**limits | {"budget": fits // 3}),
        "`LayerWise`: reconstruction, increments": LayerWise(
            **limits, seeds=1, depth_rule=Reconstruction(), width_rule=Increments()
        ),
    }


TASKS = {  # the data for a seed, its classes, the budget of fits and the most layers
    "plant": (datasets.plant, None, 48, 3),
    "concrete": (datasets.concrete, None, 48, 3),
    "digits": (digits, 10, 12, 2),
}


@study
def search(quick: bool, data: tuple[str, ...] = tuple(TASKS), seeds: int = 10) -> Iterator[Row]:
    """Test error of each search's chosen model, over seeds of the split and of the search.

    Every search wraps `DBN()`, and has a budget of 48 fits, or 12 on the digits, before the rematch
    of its finalists. "Start kept" counts the seeds, by default of 10, in which it kept the
    default's widths.
    """
    for name in data[: 1 if quick else None]:
        load, classes, fits, depth = TASKS[name]
        default = jdbn.DBN(classes=classes, finetune=jdbn.PLSR(2) if quick else jdbn.PLSR())
        configs = searches(default, 6 if quick else fits, depth)
        for label, config in (configs if quick else {"`DBN()`": default} | configs).items():
            runs = [tested(seed, config, load(seed)) for seed in range(1 if quick else seeds)]
            errors, _, infos = zip(*runs, strict=True)
            row = {"Data": name, "Search": label, "Mean": figure(np.mean(errors))}
            row["Median and range"] = spread(errors)
            if config is not default:
                row["Fits"] = figure(np.mean([len(i.scores) * config.seeds for i in infos]))
                row["Units"] = figure(np.median([sum(info.hidden) for info in infos]))
                row["Start kept"] = sum(info.hidden == default.hidden for info in infos)
            yield row


def optuna_mlp(seed: int, split: Split, trials: int, jobs: int, penalty: bool) -> float:
    """The test RMSE of the MLP that Optuna's TPE picks within our bounds, refitted on all rows."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    x, y, x_test, y_test = (part.astype(np.float32) for part in split)
    centre, scale, bounds = y.mean(), y.std(), Annealing()
    x, x_test = ((part - x.mean(0)) / x.std(0) for part in (x, x_test))
    y = (y - centre) / scale
    x_fit, x_rank, y_fit, y_rank = train_test_split(x, y, test_size=1 / 6, random_state=seed)

    def network(trial: Any) -> Any:
        depth = trial.suggest_int("depth", *bounds.depth)
        hidden = [trial.suggest_int(f"width {layer}", *bounds.width) for layer in range(depth)]
        alpha = trial.suggest_float("alpha", 1e-4, 10, log=True) if penalty else 1e-4
        return peers.mlp(seed, hidden_layer_sizes=hidden, alpha=alpha)

    def objective(trial: Any) -> float:
        return rmse(network(trial).fit(x_fit, y_fit).predict(x_rank), y_rank)

    tuning = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    with threadpool_limits(1):  # at this size a second thread only slows BLAS
        tuning.optimize(objective, trials, n_jobs=jobs)
        best = network(tuning.best_trial).fit(x, y)
    return rmse(best.predict(x_test) * scale + centre, y_test)


@study
def search_speed(
    quick: bool, seeds: int = 5, peer: tuple[str, ...] = ("serial", "threads", "penalty")
) -> Iterator[Row]:
    """100 candidates on concrete, against 100 trials of Optuna with scikit-learn's MLP.

    Both search the same widths and depths, and refit on all the rows. Seed j uses standard split j.
    Errors are test RMSE. The first time includes compilation, and the warm one repeats that run.
    """
    budget = 3 if quick else 100
    methods = {"`Annealing()`": lambda seed, s: tested(seed, Annealing(budget=budget), s)[0]}
    options = {
        "serial": ("Optuna", 1, False),
        "threads": ("Optuna, 2 threads", 2, False),
        "penalty": ("Optuna, also tuning the penalty", 1, True),
    }
    for label, jobs, penalty in map(options.__getitem__, peer if installed("optuna") else ()):
        methods[label] = partial(optuna_mlp, trials=budget, jobs=jobs, penalty=penalty)
    load = datasets.plant if quick else datasets.concrete
    for label, method in methods.items():
        runs = [clock(partial(method, seed, load(seed))) for seed in range(1 if quick else seeds)]
        errors, times = zip(*runs, strict=True)
        row = {"Search": label, "Mean": figure(np.mean(errors)), "Median and range": spread(errors)}
        row["First time"] = seconds(times[0])
        if not label.startswith("Optuna"):
            row["Warm"] = seconds(clock(partial(method, 0, load(0)))[1])
        yield row
