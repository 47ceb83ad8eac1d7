import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jdbn.data.schema import Schema
from jdbn.series.narx.lags import Lags

rng = np.random.default_rng(0)
U, Y = rng.normal(size=(30, 2)).astype("f"), rng.normal(size=(30, 3)).astype("f")
U[11, 1] = Y[20, 0] = np.nan
PADDED = jax.jit(lambda lags: (lags.table(*lags.pasts(U, Y)), lags.complete(U, Y)))


@settings(max_examples=15)
@given(st.integers(0, 4), st.integers(0, 3))
def test_the_table_is_that_of_a_plain_loop(y_lags, u_lags):
    def at(values, t):
        return values[t] if t >= 0 else np.full(values.shape[1], np.nan)

    rows = [
        [*(at(Y, t - 1 - k) for k in range(y_lags)), *(at(U, t - 2 - k) for k in range(u_lags)), []]
        for t in range(30)
    ]
    expected = np.array([np.concatenate(row) for row in rows])
    table, complete = PADDED(Lags(4, 3, 2, real=np.float32([y_lags, u_lags])))
    np.testing.assert_array_equal(table, np.pad(expected, ((0, 0), (0, 18 - expected.shape[1]))))
    np.testing.assert_array_equal(complete, np.isfinite(expected).all(1))
    np.testing.assert_array_equal(Lags(y_lags, u_lags, 2).complete(U, Y), complete)


def test_columns_are_named_in_their_order():
    names = Lags(2, 2).names(Schema(2, ("a", "b")), Schema(1))
    assert names == ("y[t-1]", "y[t-2]", "a[t]", "b[t]", "a[t-1]", "b[t-1]")
