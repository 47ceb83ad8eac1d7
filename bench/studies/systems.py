"""Each published system on its source's tasks, beside itself without its trick and the default."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jdbn
from bench.harness import Row, figure, spread, study
from bench.studies.search import digits
from jdbn import datasets, recipes
from jdbn.many.sweeps.paired import paired_test

Make = Callable[..., Any]
Task = Callable[[Make, int, jax.Array], tuple[np.ndarray, np.ndarray, Any]]
"""The test predictions, their targets and the model, for a recipe, the data's seed and a key."""

MOST_FITS = 8  # averaged at equal time: the mean of so many has lost 7/8 of the seeds' variance

# Loaded once, so that the median time leaves loading out.
lorenz, credit, gaps = map(cache, (datasets.lorenz, datasets.credit, datasets.cats))


def table(load: Callable[[int], datasets.Split], **settings: Any) -> Task:
    """A task on the rows that `load` gives for a seed. Classes are predicted as probabilities."""
    predict = jdbn.predict_proba if settings.get("classes") else jdbn.predict

    def run(make: Make, seed: int, key: jax.Array) -> tuple[np.ndarray, np.ndarray, Any]:
        x, y, x_test, y_test = load(seed)
        model, _ = jdbn.fit(key, x, y, make(**settings))
        return np.asarray(predict(model, x_test)), y_test, model

    return run


def series(load: Callable[[], datasets.Series], window: Any = None, **lags: int) -> Task:
    """One step ahead on the last quarter of the calendar. `window` is a shorter decomposition."""
    load = cache(load)

    def run(make: Make, seed: int, key: jax.Array) -> tuple[np.ndarray, np.ndarray, Any]:
        u, y = load()[:2]
        cut, config = len(y) * 3 // 4, make()
        narx = replace(config if isinstance(config, jdbn.NARX) else jdbn.NARX(config), **lags)
        narx = replace(narx, decompose=narx.decompose and (window or narx.decompose))
        model, _ = jdbn.fit(key, u if u is None else u[:cut], y[:cut], narx)
        return np.asarray(jdbn.series.one_step(model, u, y))[cut:], y[cut:], model

    return run


def cats(make: Make, seed: int, key: jax.Array) -> tuple[np.ndarray, np.ndarray, Any]:
    """The 100 hidden values, with each gap forecast from its left side by 20 lags."""
    y, hidden = gaps()
    model, _ = jdbn.fit(key, None, y, jdbn.NARX(make(), y_lags=20))
    runs = [jdbn.series.forecast(model, block[:-20], 20) for block in np.split(y, 5)]
    return np.concatenate(runs), hidden, model


# A gap spoils every window that touches it, so one year of days needs a short one.
SHORT = jdbn.emd.MEEMD(window=32, modes=2, order=4)
TASKS: dict[str, Task] = {
    "plant": table(datasets.plant),
    "Lorenz": table(lambda _: lorenz()),
    "concrete": table(datasets.concrete),
    "digits": table(digits, classes=10),
    "credit": table(lambda _: credit(), classes=2),
    "phosphorus": series(datasets.phosphorus, SHORT, y_lags=2, u_lags=1, delay=0),
    "ammonia": series(datasets.ammonia, y_lags=2, u_lags=1, delay=0),
    "CO2": series(datasets.co2, y_lags=24),
    "wind": series(datasets.wind, y_lags=7, u_lags=1, delay=1),
    "CATS": cats,
    "Beijing": series(datasets.pm25_beijing, y_lags=6, u_lags=2, delay=1),
    "Hangzhou": series(datasets.pm25_hangzhou, y_lags=7, u_lags=1, delay=1),
}


def adam(rate: float, decay: float) -> jdbn.Backprop:
    """The fine-tuner of `bp_dbn`, at another rate and weight decay."""
    return replace(recipes.bp_dbn().tuners[0], learning_rate=rate, weight_decay=decay)


def wide_bp_dbn(**settings: Any) -> jdbn.DBN:
    """The stack of `plsr_dbn`, fine-tuned by backpropagation."""
    stack = recipes.plsr_dbn(**settings)
    if stack.classes:
        return replace(stack, pretrain=jdbn.CD(learning_rate=0.03), finetune=adam(0.03, 1e-5))
    return replace(
        stack, pretrain=jdbn.CD(epochs=2), finetune=adam(0.02, 0.0), initial=jdbn.FanIn(1.5, 1.0)
    )


def random_start(**settings: Any) -> jdbn.DBN:
    """`bp_dbn` with a CD rate of zero, which needs no compilation of its own."""
    untrained = recipes.bp_dbn(pretrain=jdbn.CD(learning_rate=0.0), **settings)
    if untrained.classes:
        return replace(untrained, finetune=adam(0.03, 1e-5), initial=jdbn.FanIn(4.0, 0.0))
    return replace(untrained, finetune=adam(0.05, 1e-7), initial=jdbn.FanIn(0.5, 1.0))


def outline(**settings: Any) -> jdbn.DBN:
    """`plsr_dbn` as the paper outlines it: a PLS model for every layer, and no rounds."""
    stack = recipes.plsr_dbn(**settings)
    return replace(stack, finetune=replace(stack.tuners[0], lower_components=64, rounds=0))


CONTROLS: dict[str, Make] = {  # their rates and scales come from the `tuning` study too
    "default": jdbn.DBN,
    "wide `bp_dbn`": wide_bp_dbn,
    "outline": outline,
    "no CD": random_start,
    "no MEEMD": partial(recipes.meemd_dbn_sa, decompose=None),
    "unweighted": partial(recipes.weighted_error_dbn, depth_rule=jdbn.search.ReconstructionError()),
    "LM": partial(
        recipes.bp_network, finetune=jdbn.LM(steps=30, penalty=0.4), initial=jdbn.FanIn(0.5, 1.0)
    ),
    "no rounds": partial(recipes.generalised_rbf, rounds=0),
}
PAPER = "plant", "Lorenz", "phosphorus", "digits"
SYSTEMS = {  # what each is compared with, and on which tasks
    "plsr_dbn": (("bp_dbn", "wide `bp_dbn`", "outline"), PAPER),
    "bp_dbn": (("no CD",), PAPER),
    "meemd_dbn_sa": (("no MEEMD",), ("CO2", "phosphorus")),
    "ics_mvc_dbn": (("bp_dbn",), ("phosphorus", "concrete", "Beijing", "Hangzhou")),
    "lwda_dbn": (("bp_dbn",), ("CO2", "wind")),
    "vsp_dr_dbn": (("bp_dbn",), ("Lorenz", "CATS", "wind", "Beijing", "Hangzhou")),
    "edbn_ampso": (("bp_dbn",), ("Lorenz", "ammonia", "plant")),
    "greedy_dbn": (("bp_dbn",), ("digits",)),
    "weighted_error_dbn": (("unweighted",), ("digits",)),
    "bp_network": (("LM",), ("credit",)),
    "regularised_rbf": (("generalised_rbf",), ("plant", "concrete")),
    "generalised_rbf": (("no rounds",), ("plant", "concrete")),
}


def maker(name: str) -> Make:
    """The function that gives a recipe's or a control's config."""
    return CONTROLS.get(name) or getattr(recipes, name)


def weights(model: Any) -> int:
    """The weights, biases and centres that are not zero, over every network in `model`."""
    kinds = jdbn.Network, jdbn.rbf.RBFNetwork
    nodes = jax.tree.leaves(model, is_leaf=lambda node: isinstance(node, kinds))
    parts = [(n.params, getattr(n, "centres", ())) for n in nodes if isinstance(n, kinds)]
    return sum(map(np.count_nonzero, jax.tree.leaves(parts)))


class Run(NamedTuple):
    """One fit and its test predictions."""

    predicted: np.ndarray
    actual: np.ndarray
    weights: int
    seconds: float


@cache
def run(name: str, task: str, seed: int, repeat: int) -> Run:
    """A recipe or a control on a task. Repeats of a seed share its data, and differ in the key."""
    start = time.process_time()
    predicted, actual, model = TASKS[task](maker(name), seed, jax.random.key(seed + 1000 * repeat))
    return Run(predicted, actual, weights(model), time.process_time() - start)


def errors(name: str, task: str, seeds: int, fits: int = 1) -> np.ndarray:
    """For each seed, the RMSE or the per cent wrong of the mean of so many fits."""

    def error(seed: int) -> float:
        runs = [run(name, task, seed, repeat) for repeat in range(fits)]
        predicted, actual = np.mean([one.predicted for one in runs], 0), runs[0].actual
        if predicted.ndim > actual.ndim:
            return 100 * np.mean(predicted.argmax(1) != actual)
        return np.sqrt(np.nanmean((predicted - actual) ** 2))

    return np.array([error(seed) for seed in range(seeds)])


def costs(name: str, task: str, seeds: int) -> np.ndarray:
    """The median size and processor seconds. The median leaves compilation out."""
    return np.median([run(name, task, seed, 0)[2:] for seed in range(seeds)], 0)


def fits_in_equal_time(pair: tuple[str, str], task: str, seeds: int) -> list[int]:
    """How many fits of each take no longer than one of the slower."""
    times = np.array([costs(name, task, seeds)[1] for name in pair])
    return np.minimum(times.max() / times, MOST_FITS).astype(int).tolist()


def compared(ratios: list[np.ndarray]) -> list[str]:
    """Each task's geometric mean ratio over the seeds, with Holm's p from paired t-tests."""
    logs = np.log([np.ones_like(ratios[0]), *ratios])
    test = paired_test(logs[..., None], baseline=0)
    pairs = zip(np.exp(test.difference[1:]), test.p_holm[1:], strict=True)
    return [f"{ratio:.2f}, p {f'{p:.2f}' if p >= 0.01 else '< 0.01'}" for ratio, p in pairs]


def comparison(name: str, control: str, tasks: tuple[str, ...], seeds: int) -> Iterator[Row]:
    """A row for each task on which a recipe meets a control."""

    def ratio(task: str, fits: list[int]) -> np.ndarray:
        return errors(name, task, seeds, fits[0]) / errors(control, task, seeds, fits[1])

    fits = [fits_in_equal_time((name, control), task, seeds) for task in tasks]
    single = compared([ratio(task, [1, 1]) for task in tasks])
    timed = compared(list(map(ratio, tasks, fits)))
    for index, task in enumerate(tasks):
        names = name, control, "default"
        own, other, default = (spread(errors(one, task, seeds)) for one in names)
        sizes, times = np.transpose([costs(one, task, seeds) for one in names])
        yield {
            "Recipe": f"`{name}`",
            "Task": task,
            "Error": own,
            "Control": control if control in CONTROLS else f"`{control}`",
            "Its error": other,
            "Ratio": single[index],
            "Fits": " / ".join(map(str, fits[index])),
            "Ratio at equal time": timed[index],
            "Default's error": default,
            "Weights": " / ".join(f"{size:.0f}" for size in sizes),
            "Core-seconds": " / ".join(figure(float(f"{t:.2g}")) for t in times),
        }


@study
def systems(quick: bool, names: tuple[str, ...] = tuple(SYSTEMS)) -> Iterator[Row]:
    """Test RMSE, or per cent wrong, of each recipe, its controls and `DBN()`, over 5 seeds.

    The seed also picks the data or the split for the plant, concrete and the digits. Series are
    predicted one step ahead on the last quarter of the calendar, and each gap of CATS from its left
    side. A ratio is the recipe's error over the control's, as a geometric mean over paired seeds,
    so below one the trick helps. Its p is from a paired t-test of the logarithms, with Holm's
    adjustment over that pair's tasks; where the seed does not pick the data, it speaks of one test
    set only. At equal time, the quicker of the two is the mean of as many fits as the slower has
    time for, up to 8. Non-zero weights and warm processor seconds are medians for the recipe, the
    control and the default.
    """
    if quick:
        yield from comparison("plsr_dbn", "bp_dbn", ("plant",), seeds=3)
        return
    for name in names:
        controls, tasks = SYSTEMS[name]
        for control in controls:
            yield from comparison(name, control, tasks, seeds=5)
