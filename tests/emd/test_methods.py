import re
from contextlib import nullcontext
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jdbn import random
from jdbn.core import machine
from jdbn.emd import EEMD, EMD, MEEMD, eemd, emd, meemd, permutation_entropy
from jdbn.emd.trials import _add_trials, _chunks

KEY = jax.random.key(0)
T = np.arange(1024)
FAST, SLOW = np.sin(T / 2.1), 2 * np.sin(T / 17.3 + 1)
WHITE = np.random.default_rng(0).normal(size=1024)
MIDDLE = slice(256, -256)
WINDOWS = np.lib.stride_tricks.sliding_window_view(WHITE + SLOW, 128)[:300:50]


def test_separates_two_tones():
    parts = emd(FAST + SLOW)
    assert_allclose(parts.modes[0, MIDDLE], FAST[MIDDLE], atol=0.03)
    assert_allclose(parts.modes[1, MIDDLE], SLOW[MIDDLE], atol=0.03)


# The two boundary rules differ, and the difference takes about five cycles to fade.
@pytest.mark.parametrize("x", [FAST + 2 * np.sin(T / 6.3), WHITE], ids=["tones", "noise"])
def test_matches_pyemd_away_from_the_ends(x):
    expected = pytest.importorskip("PyEMD").EMD(FIXE=10).emd(x, max_imf=2)
    assert_allclose(emd(x).modes[:2, MIDDLE], expected[:2, MIDDLE], atol=1e-3)


def test_a_steady_tone_is_right_up_to_the_ends():
    assert_allclose(emd(FAST + 5).modes[0], FAST, atol=0.03)


@pytest.mark.parametrize(
    "x",
    [0 * T, 0 * T + 0.1, T / 7, T // 50, (T - 300) ** 2, np.sin(T / 170)],
    ids=["zeros", "constant", "ramp", "staircase", "parabola", "two extrema"],
)
@pytest.mark.parametrize("scale", [1, 1e-6])
def test_without_oscillation_all_is_residue(x, scale):
    parts = emd(x * scale)
    assert parts.count == 0
    assert_array_equal(parts.modes, np.zeros((7, 1024)))
    assert_array_equal(parts.residue, np.float32(x * scale))


@pytest.mark.parametrize("scale", [1e-6, 1e-25, 1e30, -1])
def test_scaling_only_scales(scale):
    plain, scaled = emd(FAST + SLOW), emd((FAST + SLOW) * scale)
    assert scaled.count == plain.count
    assert_allclose(scaled.stacked() / scale, plain.stacked(), atol=1e-4)


def test_a_square_wave_is_one_mode():
    parts = emd(T // 21 % 2)
    assert parts.count == 1
    assert_allclose(parts.residue, 0.5, atol=1e-6)


@given(st.lists(st.integers(-3, 3) | st.floats(-100, 100).map(round), min_size=3, max_size=200))
def test_parts_sum_to_the_signal_and_unused_modes_are_zero(values):
    x = np.pad(values, (0, 1024 - len(values)), "edge")
    parts = emd(x)
    assert_allclose(parts.modes.sum(0) + parts.residue, x, atol=1e-3)
    assert_array_equal(parts.modes.any(1), np.arange(7) < parts.count)


def test_short_signals_and_empty_batches():
    assert_array_equal(emd([1, 3, 2]).residue, [1, 3, 2])
    assert meemd(KEY, np.zeros((0, 16))).modes.shape == (0, 7, 16)


def noise_of(trial, x):
    return 0.2 * x.std() * random.normal(random.fold(KEY, trial), x.shape)


@pytest.mark.parametrize("chunk", [None, 4])
def test_eemd_is_the_mean_over_distinct_trials_whatever_the_chunk(x64, chunk):
    x = WINDOWS[0]
    noises = np.stack([noise_of(trial, x) for trial in range(10)])
    assert np.abs(np.corrcoef(noises) - np.eye(10)).max() < 0.35
    parts = eemd(KEY, x, trials=10, chunk=chunk)
    assert_allclose(parts.modes, emd(x + noises).modes.mean(0), atol=1e-10)
    assert_allclose(parts.stacked().sum(0), x, atol=1e-12)


def test_meemd_follows_its_definition(x64):
    x = WINDOWS[0]
    copies = np.stack([x + sign * noise_of(pair, x) for pair in range(5) for sign in (1, -1)])
    means = emd(copies).modes.mean(0)
    noisy = np.argmin(permutation_entropy(means) > 0.5)
    rest = emd(np.tile(x - means[:noisy].sum(0), (10, 1)))
    parts = meemd(KEY, x, trials=10, threshold=0.5)
    assert 0 < noisy < parts.count == noisy + rest.count[0]
    assert_allclose(parts.modes, np.vstack([means[:noisy], rest.modes[0]])[:7], atol=1e-10)


@pytest.mark.parametrize("samples", [20, 50])
def test_meemd_finds_the_noise_in_a_short_signal(samples):
    x = np.random.default_rng(0).normal(size=samples)
    plain = meemd(KEY, x, trials=10, threshold=1.0).modes[0]
    assert np.abs(meemd(KEY, x, trials=10).modes[0] - plain).max() > 0.02


@pytest.mark.parametrize("config", [EMD(), EEMD(trials=6), MEEMD(trials=6)], ids=repr)
def test_windows_are_independent_under_vmap_and_nan_stays_in_its_own(config):
    batch = config.decompose(KEY, WINDOWS.reshape(2, 3, -1)).stacked()
    assert batch.shape == (2, 3, config.parts, config.window)
    assert_allclose(batch.sum(2).reshape(6, -1), WINDOWS, atol=1e-5)
    expected, spoilt = np.array(batch).reshape(6, config.parts, -1), WINDOWS.copy()
    spoilt[1, 5], spoilt[4, -1], expected[[1, 4]] = np.nan, np.inf, np.nan
    mapped = jax.jit(jax.vmap(type(config).decompose, (None, None, 0)))(config, KEY, spoilt)
    assert_allclose(mapped.stacked(), expected, atol=1e-4)
    assert_array_equal(mapped.count == 0, np.isnan(expected[:, 0, 0]))


def test_nan_stays_in_its_own_row_of_a_batch():
    spoilt = WINDOWS.copy()
    spoilt[2, 9] = np.nan
    decompose = jax.jit(lambda x: eemd(KEY, x, trials=6).stacked())
    expected = decompose(WINDOWS).at[2].set(np.nan)
    assert_array_equal(decompose(spoilt), expected)


@pytest.mark.parametrize("config", [EMD(), MEEMD(trials=6)], ids=repr)
def test_the_accelerator_form_gives_the_same_parts(x64, config):
    x = np.vstack([WINDOWS, WINDOWS[0].round(), np.zeros(128), T[:128]])
    expected = config.decompose(KEY, x)
    with machine.as_accelerator():
        parts = config.decompose(KEY, x)
    assert_array_equal(parts.count, expected.count)
    assert_allclose(parts.stacked(), expected.stacked(), atol=1e-9)


def test_the_accelerator_form_loops_only_over_chunks_modes_and_sifts():
    with machine.as_accelerator():
        program = str(jax.make_jaxpr(eemd)(KEY, WHITE))
    assert "while[" not in program
    assert sorted(map(int, re.findall(r"length=(\d+)", program))) == [1, 7, 10]


@pytest.mark.parametrize(("trials", "chunk"), [(1, 3), (3, 4), (3, 15), (7, 1), (7, 5), (7, 12)])
def test_the_accelerator_form_sums_each_signal_s_own_trials(trials, chunk):
    chunks = _chunks(5 * trials, chunk)
    found = np.float32(np.arange(1, chunks.size + 1) ** 2)  # whole numbers, so sums are exact
    found[2 * trials] = np.nan

    def add(total, part):
        values, jobs = part
        return _add_trials(total, values, *divmod(jobs, trials), trials), None

    with machine.as_accelerator():
        total, _ = jax.lax.scan(add, np.zeros(5, np.float32), (found.reshape(chunks.shape), chunks))
    assert_array_equal(total, found[: 5 * trials].reshape(5, trials).sum(1))


def test_the_accelerator_form_never_adds_to_a_repeated_index():
    with machine.as_accelerator():
        program = str(jax.make_jaxpr(eemd)(KEY, WINDOWS))
    assert set(re.findall(r"(?s)scatter-add\[.*?unique_indices=(\w+)", program)) == {"True"}


def every_method(x):
    parts = emd(x, 3), eemd(KEY, x, 3, trials=4), meemd(KEY, x, 3, trials=4, order=3)
    return *parts, permutation_entropy(x, 3)


@pytest.mark.parametrize(
    ("samples", "form"), [(4, nullcontext), (41, nullcontext), (40, machine.as_accelerator)]
)
@pytest.mark.slow
def test_padding_changes_no_result(x64, samples, form):
    rough = WINDOWS[0, :samples]
    flat_end = np.where(T[:samples] < 33, rough.round(), 9)
    x = np.stack([rough + 100, flat_end, T[:samples], 0 * rough + 3, T[:samples] % 2])
    with form():
        padded, plain = every_method(x), jax.jit(every_method)(x)  # traced signals are not padded
    jax.tree.map(partial(assert_allclose, atol=1e-9, strict=True), padded, plain)


def test_a_new_length_compiles_nothing(caplog):
    every_method(WHITE[:70])
    with jax.log_compiles():
        for x in WHITE[:71], jax.device_put(np.float32(WHITE[:100])), WHITE[:128]:
            assert every_method(x)[0].modes.shape == (3, len(x))
    assert "Compiling" not in caplog.text


def test_program_size_is_flat_and_it_lowers_for_accelerators():
    def lines(**sizes):
        function = jax.jit(lambda key, x: meemd(key, x, **sizes).stacked())
        exported = jax.export.export(function, platforms=["tpu", "cuda"])(KEY, WINDOWS[0])
        return exported.mlir_module().count("\n")

    assert lines(modes=12, sifts=100, trials=1000) < 1.05 * lines(modes=3, sifts=2, trials=4)


def test_memory_follows_the_length_and_not_the_trials():
    def memory(samples, trials):
        function = jax.jit(lambda x: eemd(KEY, x, trials=trials, chunk=20))
        return function.lower(np.zeros(samples)).compile().memory_analysis().temp_size_in_bytes

    assert memory(5000, 2000) < 12 * memory(500, 20)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: emd([1, np.nan, 2]), "NaN in row 1"),
        (lambda: emd(3.0), "give a signal"),
        (lambda: emd([]), "give a signal"),
        (lambda: emd(WHITE[:, None]), "time is the last axis"),
        (lambda: emd(pd.DataFrame({"a": T, "b": T})), "data frame"),
        (lambda: emd(1.7e9 + FAST), "subtract that offset"),
        (lambda: jax.eval_shape(emd, jax.ShapeDtypeStruct((2**25,), "float32")), "pieces"),
        (lambda: emd(T, modes=0), "modes=0"),
        (lambda: emd(T, sifts=1.5), "sifts=1.5"),
        (lambda: emd(T, chunk=0), "chunk=0"),
        (lambda: eemd(KEY, T, noise=-1), "noise=-1"),
        (lambda: meemd(KEY, T, trials=5), "even"),
        (lambda: EMD(window=2), "window=2"),
        (lambda: EEMD(trials=0), "trials=0"),
        (lambda: MEEMD(window=5, order=6), "lower the order"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
