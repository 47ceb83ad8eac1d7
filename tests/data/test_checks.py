import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jdbn.data import convert, scaling
from jdbn.data.schema import Schema


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (pd.DataFrame({"a": [1, None], "b": [1, 2]}, dtype="Int64"), "NaN in row 1, column 'a'"),
        (np.ma.array([1, 2], mask=[True, False]), "NaN in row 0"),
        ([[1, 2], [3]], "rectangular"),
        (["a", "b"], "real numbers"),
        (np.array([1j]), "real numbers"),
        (pd.date_range("2020", periods=3), "real numbers"),
        (np.arange(1000) + 10**12, "subtract"),
    ],
)
def test_tables_that_cannot_be_used_name_the_cause(value, message):
    with pytest.raises(ValueError, match=message):
        convert.table("x", value)


@given(st.integers(0, 1000), st.integers(4, 60))
def test_scaling_uses_the_median_and_ignores_unused_rows_and_the_wildest(seed, rows):
    x = np.random.default_rng(seed).normal(size=(60, 2)).astype("f4")
    used = np.arange(60) < rows
    wild = np.where(used[:, None], x, np.nan)
    wild[x[used].argmax(0), [0, 1]] = 1e9
    scaler = scaling.standard(wild, used)
    np.testing.assert_array_equal(scaler.centre, np.quantile(x[used], 0.5, 0, method="lower"))
    np.testing.assert_array_equal(scaler.scale, scaling.standard(x, used).scale)


def test_importing_changes_no_jax_setting_and_starts_no_device():
    code = (
        "import jax; before = dict(jax.config.values); import jdbn\n"
        "assert all(jax.config.values[name] == value for name, value in before.items())\n"
        "jax.config.update('jax_num_cpu_devices', 3); assert jax.device_count('cpu') == 3"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_row_of_a_data_frame_is_matched_by_name():
    schema, row = Schema(2, ("a", "b")), pd.Series({"b": 2.0, "a": 1.0})
    assert schema.check(row).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="has columns"):
        schema.check(row.rename({"a": "c"}))
