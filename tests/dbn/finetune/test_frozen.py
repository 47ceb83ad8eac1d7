import jax
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import jdbn
from jdbn import FrozenPLSR, Layer, Network
from jdbn.data.reader import TableReader


def test_refits_lead_to_logistic_regression_on_the_frozen_features():
    rng = np.random.default_rng(0)
    x, w = np.float32(rng.normal(size=(300, 3))), np.float32(rng.normal(size=(3, 3)))
    features = expit(x @ w)
    labels = (4 * (features - 0.5) + rng.gumbel(size=(300, 3))).argmax(1)
    layers = Layer(w, np.zeros(3, "f4")), Layer(0 * w, np.zeros(3, "f4"))
    network = Network(layers, (jdbn.rbm.Bernoulli(),), None, False, False)
    tune = jax.jit(FrozenPLSR(refits=50).tune)
    tuned, _ = tune(jax.random.key(0), network, TableReader(classes=3).read(x, labels))
    expected = (
        LogisticRegression(alpha=1e-8, tol=1e-8).fit(features, labels).predict_proba(features)
    )
    np.testing.assert_allclose(softmax(np.asarray(tuned(x)), 1), expected, atol=0.01)


def test_negative_refits_are_refused():
    with pytest.raises(ValueError, match="refits"):
        FrozenPLSR(refits=-1)
