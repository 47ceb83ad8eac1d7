"""Each plot draws the numbers that it was given, and users' text stays text."""

import io
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import jdbn
from jdbn import plot
from jdbn.dbn.config import DBNInfo
from jdbn.many.ensemble import EnsembleInfo
from jdbn.search import RandomSearch, minimise
from jdbn.selection import SelectionInfo

BAD_MATH = r"cost $\nothing_{$ each"  # matplotlib raises if it parses this
Y = np.array([1.0, 2.0, np.nan, 4.0, np.nan])
STEPS = np.array([4.0, 0.2, 0.1])
INFO = DBNInfo(True, 0.1, False, STEPS, 2 * STEPS, (jdbn.rbm.CDInfo(True, 1.0, STEPS[:2]),), ())
SCORES = np.array([[3.0, 5.0, np.inf], [1.0, 2.0, 9.0], [np.inf] * 3])
RESULT = jdbn.SweepResult([BAD_MATH, "_good", "lost"], [], SCORES[..., None], *[None] * 7)
WEIGHTS = np.arange(-6.0, 6).reshape(6, 2)
MACHINE = replace(jdbn.rbm.init(jax.random.key(0), 6, 2), w=WEIGHTS)


@pytest.fixture(autouse=True)
def _headless():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes


def texts(labels):
    return [label.get_text() for label in labels]


def test_fit_and_series_show_the_residuals_and_their_size():
    y = pd.Series(Y, name=BAD_MATH)
    left, right = drawn(plot.fit(y, Y[:, None] - 0.5))
    assert left.get_title() == f"{BAD_MATH}: RMSE 0.5"
    assert right.collections[0].get_offsets()[[0, 3]].tolist() == [[0.5, 0.5], [3.5, 0.5]]
    top, bottom = drawn(plot.series(y, Y + 1, time=pd.date_range("2020", periods=5)))
    np.testing.assert_array_equal(bottom.lines[0].get_ydata(), 0 * Y - 1)
    assert top.lines[0].get_markevery().tolist() == [False, False, False, True, False]


def test_each_output_has_its_own_panels_in_a_subfigure():
    y = pd.DataFrame({"a": Y, "b": -Y})
    part = pyplot.figure().subfigures(2)[1]
    assert plot.fit(y, 0 * y + y["a"].to_numpy()[:, None], figure=part) is part
    assert [axes.get_title() for axes in part.axes[::2]] == ["a: RMSE 0", "b: RMSE 5.29"]


def test_training_finds_the_histories_inside_wrappers_and_batches():
    members = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), INFO)
    before, after = drawn(plot.training(EnsembleInfo(True, 0.1, members)))
    assert len(before.lines) == 2
    np.testing.assert_array_equal(after.lines[3].get_ydata(), 2 * STEPS)
    assert texts(after.get_legend().get_texts()) == ["training", "validation"]
    assert after.get_yscale() == "log"


def test_a_sweep_is_ranked_by_median_and_counts_its_failures():
    (axes,) = drawn(plot.sweep(RESULT))
    assert texts(axes.get_yticklabels()) == ["_good", f"{BAD_MATH} (1 failed)", "lost (3 failed)"]
    assert axes.lines[1].get_xdata().tolist() == [2, 5, np.inf]
    assert "best 1 of 3" in plot.sweep(RESULT, most=1).axes[0].get_xlabel()


def test_a_search_rings_its_choice():
    search = RandomSearch(width=(1, 5), depth=1)
    info = minimise(jax.random.key(0), lambda h: np.nan if h == (1,) else abs(h[0] - 3), search)
    left, right = drawn(plot.search(info))
    assert right.lines[-1].get_xydata().tolist() == [[3, 0]]
    assert left.get_xlabel() == "trial (1 failed)"


def test_modes_leave_out_the_spare_ones():
    parts = jdbn.emd.Parts(np.stack([STEPS, 0 * STEPS]), np.ones(3), 1)
    panels = drawn(plot.modes(parts))
    assert [axes.get_ylabel() for axes in panels] == ["signal", "mode 1", "residue"]
    np.testing.assert_array_equal(panels[0].lines[0].get_ydata(), STEPS + 1)


def test_mic_names_each_inputs_fate():
    kept, relevant = np.array([[1, 0, 0], [1, 1, 0]], bool)
    info = SelectionInfo(True, 0.0, kept, relevant, STEPS / 4, np.eye(3), None)
    matrix, bars, _ = drawn(plot.mic(info, [BAD_MATH, "b", "c"]))
    assert texts(matrix.get_xticklabels())[0] == BAD_MATH
    widths = {group.get_label(): group[0].get_width() for group in bars.containers}
    assert widths == {"kept": 1, "redundant": 0.05, "irrelevant": 0.025}
    np.testing.assert_array_equal(plot.mic(np.eye(3)).axes[0].images[0].get_array(), np.eye(3))


def test_tiles_hold_the_pixels_and_each_units_weights():
    picture = drawn(plot.filters(MACHINE, (2, 3)))[0].images[0].get_array()
    np.testing.assert_allclose(picture[1:3, 5:8], WEIGHTS[:, 1].reshape(2, 3) / 5)
    picture = plot.images(np.arange(12).reshape(3, 4), most=2).axes[0].images[0].get_array()
    assert picture.compressed().tolist() == [0, 1, 4, 5, 2, 3, 6, 7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.fit(Y, Y[:3]), "y has shape"),
        (lambda: plot.fit(Y, Y * np.nan), "nothing to compare"),
        (lambda: plot.fit(np.eye(99), np.eye(99)), "pick some columns"),
        (lambda: plot.series(Y, Y, time=list("abcde")), "a number or a date"),
        (lambda: plot.training(MACHINE), "no training history"),
        (lambda: plot.sweep(RESULT, SCORES[:1]), "scores has shape"),
        (lambda: plot.search(INFO), "info of a jdbn.search"),
        (lambda: plot.modes(Y), "one signal"),
        (lambda: plot.mic(np.eye(3), "ab"), "2 names for 3"),
        (lambda: plot.filters(MACHINE), "give shape="),
        (lambda: plot.images(np.eye(4), figure=pyplot.gca()), "give a Figure"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_importance_puts_the_largest_bars_first():
    (axes,) = drawn(plot.importance([0.1, -0.2, 0.7, 0.3], ["a", "b", BAD_MATH, "d"], most=3))
    assert [bar.get_width() for bar in axes.patches] == [0.7, 0.3, 0.1]
    assert [label.get_text() for label in axes.get_yticklabels()] == [BAD_MATH, "d", "a"]
    assert "top 3 of 4" in axes.get_xlabel()
    with pytest.raises(ValueError, match="names has 1 entries"):
        plot.importance([1, 2], ["a"])


@pytest.mark.parametrize(("far", "scale"), [(2.0, "linear"), (500.0, "symlog")])
def test_novelty_marks_the_rows_beyond_one(far, scale):
    (axes,) = drawn(plot.novelty([0.5, np.nan, far, 1.0]))
    _, beyond, edge = axes.lines
    assert (beyond.get_xydata().tolist(), list(edge.get_ydata())) == ([[2, far]], [1, 1])
    assert (axes.get_yscale(), axes.get_ylim()[1] > far) == (scale, True)
    with pytest.raises(ValueError, match="one number for each row"):
        plot.novelty(np.ones((3, 2)))
