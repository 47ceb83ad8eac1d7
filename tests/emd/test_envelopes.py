"""Extrema and envelopes against SciPy's peak finder and splines."""

from contextlib import nullcontext

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.signal import find_peaks

from jdbn.core import machine, one_kernel
from jdbn.emd.envelopes import directions, local_mean

compiled_mean = jax.jit(lambda x: local_mean(x, len(x)))
compiled_directions = jax.jit(lambda x: directions(x, len(x)))


@pytest.fixture(params=[nullcontext, machine.as_accelerator], ids=["usual", "accelerator"])
def form(request):
    with request.param():
        yield


def upper_envelope(x):
    peaks, last = find_peaks(x)[0], len(x) - 1
    values = [max(x[0], x[peaks[0]]), *x[peaks], max(x[last], x[peaks[-1]])]
    return CubicSpline([0, *peaks, last], values, bc_type="natural")(np.arange(len(x)))


@pytest.mark.parametrize("samples", [60, 61, 401])
def test_local_mean_is_that_of_natural_splines(x64, form, samples):
    noise = np.random.default_rng(0).normal(size=(samples, 20))
    t = np.arange(samples)
    x = np.column_stack([noise, noise.cumsum(0), np.sin(t / 6.1) + t / 50, (-1.0) ** t])
    mean, oscillates = compiled_mean(x)
    expected = np.transpose([(upper_envelope(s) - upper_envelope(-s)) / 2 for s in x.T])
    assert oscillates.all()
    np.testing.assert_allclose(mean, expected, atol=1e-12)


def test_float32_is_accurate_for_very_uneven_knots(form):
    # Gaps that double and then halve, so that a knot's influence fades as slowly as it can.
    gaps = np.r_[[1] * 100, 2 ** np.arange(11), 2 ** np.arange(11)[::-1], [1] * 100].repeat(2)
    times = np.r_[0, gaps.cumsum()]
    heights = np.random.default_rng(0).uniform(0.5, 1, len(times)) * (-1) ** np.arange(len(times))
    x = np.interp(np.arange(times[-1] + 1), times, heights).astype(np.float32)
    expected = (upper_envelope(x) - upper_envelope(-x)) / 2
    np.testing.assert_allclose(compiled_mean(x[:, None])[0][:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("context", [nullcontext, machine.as_accelerator])
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 19)), min_size=4, max_size=30))
def test_a_flat_top_is_one_maximum_at_its_middle(context, runs):
    x = np.resize(np.repeat(*zip(*runs, strict=True)), 100).astype(float)
    with context():
        up, down = (np.ravel(way) for way in compiled_directions(x[:, None]))
    for signal, marked in ((x, up[:-1] & down[1:]), (-x, down[:-1] & up[1:])):
        flats = find_peaks(signal, plateau_size=1)[1]
        middles = (flats["left_edges"] + flats["right_edges"] + 1) // 2
        np.testing.assert_array_equal(np.flatnonzero(marked) + 1, middles)


@pytest.mark.core
@pytest.mark.parametrize("series", [1, 3, 700])
def test_the_spline_survives_every_transformation(form, series):
    x = np.random.default_rng(0).normal(size=(2, 40, series)).astype(np.float32)
    expected = [(upper_envelope(s) - upper_envelope(-s)) / 2 for s in x[:, :, -1]]

    def mean(x):
        return local_mean(x, len(x))[0]

    np.testing.assert_allclose(jax.jit(jax.vmap(mean))(x)[..., -1], expected, atol=1e-4)
    # Scaling a signal scales its envelopes, so the derivative along it is the mean itself.
    pull = jax.jit(jax.grad(lambda x: mean(x)[20, -1]))(x[0])
    np.testing.assert_allclose(np.vdot(pull, x[0]), expected[0][20], atol=1e-4)


def test_the_xla_attribute_is_used_only_on_listed_versions_and_changes_no_result(monkeypatch):
    x = np.random.default_rng(0).normal(size=(60, 20)).astype(np.float32)
    listed = one_kernel.CHECKED
    usual = jax.jit(lambda x: local_mean(x, len(x))).lower(x)
    monkeypatch.setattr(one_kernel, "CHECKED", False)
    plain = jax.jit(lambda x: local_mean(x, len(x))).lower(x)
    assert ("xla_cpu_small_call" in usual.as_text()) == (listed and jax.default_backend() == "cpu")
    assert "xla_cpu_small_call" not in plain.as_text()
    np.testing.assert_allclose(usual.compile()(x)[0], plain.compile()(x)[0], atol=1e-5)
