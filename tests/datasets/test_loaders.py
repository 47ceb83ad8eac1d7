import jax
import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from sklearn.linear_model import RidgeClassifier, RidgeCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jdbn
from jdbn import datasets
from jdbn.datasets.sources import SOURCES


@pytest.fixture(autouse=True)
def _offline(data_file):
    """A loader would download an absent file, and no test may."""
    for name in SOURCES:
        data_file(name)


@pytest.mark.parametrize(
    ("name", "file", "shape"),
    [
        ("concrete", "concrete.txt", (927, 8)),
        ("energy", "energy.txt", (691, 8)),
        ("yacht", "yacht.txt", (277, 6)),
        ("wine", "wine_red.txt", (1439, 11)),
        ("kin8nm", "kin8nm.txt", (7373, 8)),
        ("power", "power_plant.txt", (8611, 4)),
    ],
)
def test_tables_have_the_standard_splits(data_file, name, file, shape):
    table = np.loadtxt(data_file(file))
    generator = np.random.RandomState(1)
    orders = [generator.choice(len(table), len(table), replace=False) for _ in range(20)]
    for split in (0, 1, 19):
        data, rows = getattr(datasets, name)(split), table[orders[split]]
        assert data.x_train.shape == shape
        np.testing.assert_array_equal(np.c_[data.x_train, data.y_train], rows[: shape[0]])
        np.testing.assert_array_equal(np.c_[data.x_test, data.y_test], rows[shape[0] :])


def test_water_treatment_keeps_its_gaps_and_tests_on_the_latest_days(data_file):
    lines = [line.split(",") for line in data_file("water-treatment.data").read_text().split()]
    days = {
        tuple(map(int, date[2:].split("/")))[::-1]: [float(v.replace("?", "nan")) for v in values]
        for date, *values in lines
    }
    assert (min(days), max(days)) == ((90, 1, 1), (91, 10, 30))  # 668 days, and 167 are a quarter
    known = [day for day in sorted(days) if not np.isnan(days[day][24])]
    train = np.array([days[day] for day in known if day < (91, 5, 17)])
    test = np.array([days[day] for day in known if day >= (91, 5, 17)])
    expected = train[:, :22], train[:, 24], test[:, :22], test[:, 24]
    np.testing.assert_equal(tuple(datasets.water_treatment()), expected)
    assert np.isnan(expected[2]).any()


@pytest.mark.parametrize("split", [-1, 20, 0.5])
def test_concrete_has_no_other_split(split):
    with pytest.raises(ValueError, match=f"split={split}"):
        datasets.concrete(split)


def test_credit():
    data = datasets.credit()
    assert data.x_train.shape == data.x_test.shape == (500, 61)
    assert np.bincount(data.y_train).tolist() == np.bincount(data.y_test).tolist() == [350, 150]
    assert data.x_train[:2, :7].tolist() == [[6, 1169, 4, 4, 67, 2, 1], [48, 5951, 2, 2, 22, 1, 1]]
    assert (data.x_train[:, 7:].sum(1) == 13).all()
    least_squares = RidgeClassifier(1e-6).fit(data.x_train, data.y_train)
    assert least_squares.score(data.x_test, data.y_test) > 0.72  # all "good" scores 0.70


def test_mnist():
    data = datasets.mnist()
    assert [part.shape for part in data] == [(60_000, 784), (60_000,), (10_000, 784), (10_000,)]
    assert (data.x_train.dtype, data.x_train.min(), data.x_train.max()) == (np.float32, 0, 1)
    assert data.y_train[:5].tolist() == [5, 0, 4, 1, 9]
    with pytest.warns(UserWarning, match="zero standard deviation"):
        centroids = NearestCentroid().fit(data.x_train[:2000], data.y_train[:2000])
    assert centroids.score(data.x_test, data.y_test) > 0.75


@pytest.mark.parametrize(
    ("test", "start", "stop"),
    [("multisine", 105_712, 127_400), ("arrow", 100, 40_575), ("arrow_within_range", 100, 32_100)],
)
def test_silverbox(data_file, test, start, stop):
    file = loadmat(data_file("SNLS80mV.mat"))
    record = np.c_[file["V1"].T, file["V2"].T]
    data = datasets.silverbox(test)
    train = record[40_650:127_400][: int(0.75 * (127_400 - 40_650))]
    np.testing.assert_array_equal(np.c_[data.x_train, data.y_train], train)
    np.testing.assert_array_equal(np.c_[data.x_test, data.y_test], record[start:stop])


def test_silverbox_lists_its_tests():
    with pytest.raises(ValueError, match=r"test='sine'.*'multisine', 'arrow'"):
        datasets.silverbox("sine")


def test_tanks():
    data = datasets.tanks()
    assert [part.shape for part in data] == [(1024, 1), (1024,)] * 2
    assert [part.flat[0] for part in data] == [3.2567, 5.205, 0.97619, 4.9728]


def test_wiener_hammerstein(data_file):
    file = loadmat(data_file("WienerHammerBenchMark.mat"))
    record = np.c_[file["uBenchMark"], file["yBenchMark"]][5200:184_000]
    data = datasets.wiener_hammerstein()
    np.testing.assert_array_equal(np.c_[data.x_train, data.y_train], record[:100_000])
    np.testing.assert_array_equal(np.c_[data.x_test, data.y_test], record[100_000:])


def test_emps_tests_on_the_pulses(data_file):
    data = datasets.emps()
    assert [part.shape for part in data] == [(24_841, 1), (24_841,)] * 2
    for name, record in ("DATA_EMPS.mat", data[:2]), ("DATA_EMPS_PULSES.mat", data[2:]):
        file = loadmat(data_file(name))
        np.testing.assert_array_equal(np.c_[record], np.c_[file["vir"], file["qm"]])


def test_ced_splits_each_of_its_records(data_file):
    table = np.loadtxt(data_file("DATAUNIF.csv"), delimiter=",", skiprows=1, usecols=range(4))
    x, y, x_test, y_test = datasets.ced()
    for i in range(2):
        np.testing.assert_allclose(np.c_[x[i], y[i]], table[:400, [i, i + 2]])
        np.testing.assert_allclose(np.c_[x_test[i], y_test[i]], table[400:, [i, i + 2]])


def test_ced_is_fitted_as_two_records():
    x, y, x_test, y_test = datasets.ced()
    model, _ = jdbn.fit(jax.random.key(0), x, y, jdbn.NARX(jdbn.Linear(), 3, 3))
    for u, actual in zip(x_test, y_test, strict=True):
        run = jdbn.series.simulate(model, u, actual[:10])
        assert run.shape == (100, 1)
        assert np.std(run - actual) < actual.std()


def test_cstr(data_file):
    data = datasets.cstr()
    assert [part.shape for part in data] == [(5000, 1), (5000, 2), (2500, 1), (2500, 2)]
    rows = [line.split()[1:] for line in data_file("cstr.dat").read_text().splitlines()]
    np.testing.assert_array_equal(np.r_[np.c_[data[:2]], np.c_[data[2:]]], np.array(rows, float))
    assert data.y_train[0].tolist() == [0.1, 438.54]


def test_straight_lines_across_the_cats_gaps_score_as_known():
    y, hidden = datasets.cats()
    gaps = np.isnan(y)
    np.testing.assert_array_equal(gaps, np.arange(5000) % 1000 >= 980)
    errors = (np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), y[~gaps]) - hidden) ** 2
    assert (errors.mean(), errors[:80].mean()) == pytest.approx((646, 366), abs=0.6)


@pytest.mark.parametrize(("name", "target"), [("phosphorus", "TP_eff"), ("ammonia", "NH3N_eff")])
def test_wastewater_matches_the_tidy_reading(data_file, name, target):
    tidy = pd.read_csv(data_file("reference/wastewater_tidy.csv"))
    series = getattr(datasets, name)()
    present = ~np.isnan(series.y)
    dates = pd.DatetimeIndex(series.time[present])
    np.testing.assert_array_equal(np.c_[dates.month, dates.day], tidy[["month", "day"]])
    np.testing.assert_allclose(series.u[present], tidy[list(series.columns)])
    np.testing.assert_allclose(series.y[present], tidy[target])
    assert np.isnan(series.u[~present]).all()


@pytest.mark.parametrize(
    ("name", "size", "y_lags", "u_lags", "persistence", "ridge"),
    [
        ("phosphorus", (365, 12, 11), 2, [0], 0.0640, 0.0603),
        ("ammonia", (365, 12, 11), 2, [0], 0.541, 0.452),
        ("co2", (816, 0, 0), 24, [], 1.33, 0.369),
        ("wind", (6574, 0, 11), 7, [1], 4.27, 3.66),
        ("pm25_beijing", (43_824, 2067, 10), 6, [1, 2], 22.5, 21.5),
        ("pm25_hangzhou", (1878, 10, 5), 7, [1], 18.3, 16.6),
        ("debutanizer", (2394, 0, 7), 4, [0, 1, 2, 3], 0.0151, 0.00478),
    ],
)
def test_series_give_the_known_baselines(name, size, y_lags, u_lags, persistence, ridge):
    u, y, time, columns = getattr(datasets, name)()
    assert (len(time), np.isnan(y).sum(), len(columns)) == size
    assert (u is None) == (not columns)
    lagged = [pd.DataFrame(y).shift(lag) for lag in range(1, y_lags + 1)]
    x = np.hstack(lagged + [pd.DataFrame(u).shift(lag) for lag in u_lags])
    change = y - x[:, 0]
    complete, early = np.isfinite(np.c_[x, y]).all(1), np.arange(len(y)) < len(y) * 3 // 4
    train, test = complete & early, complete & ~early
    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 33)))
    residual = change[test] - model.fit(x[train], change[train]).predict(x[test])
    assert np.sqrt(np.mean(change[test] ** 2)) == pytest.approx(persistence, rel=0.003)
    assert np.sqrt(np.mean(residual**2)) == pytest.approx(ridge, rel=0.01)
