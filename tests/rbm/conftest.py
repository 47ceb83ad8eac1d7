import itertools
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

from jdbn import rbm


def bit_rows(units):
    return np.array(list(itertools.product((0.0, 1.0), repeat=units)))


def tiny_rbm(visible=4, hidden=3, seed=0, scale=1.0, units=rbm.Bernoulli()):
    rng = np.random.default_rng(seed)
    shapes = (visible, hidden), visible, hidden
    return rbm.RBM(*(jnp.asarray(scale * rng.normal(size=shape)) for shape in shapes), units)


def enumerated(params):
    """Every state of a tiny RBM in NumPy; Gaussian visible units lie on a quadrature grid."""
    w, a, b = (np.asarray(x, float) for x in (params.w, params.a, params.b))
    h = bit_rows(len(b))
    if isinstance(params.visible, rbm.Gaussian):
        v = np.array(list(itertools.product(np.arange(-14, 14, 0.25), repeat=len(a))))
        own, cell = ((v - a) ** 2).sum(1) / 2, 0.25 ** len(a)
    else:
        v = bit_rows(len(a))
        own, cell = -v @ a, 1
    energy = own[:, None] - h @ b - v @ w @ h.T
    joint = np.exp(-energy - logsumexp(-energy))
    return SimpleNamespace(
        v=v,
        h=h,
        energy=energy,
        joint=joint,
        p=joint.sum(1),
        log_z=logsumexp(-energy) + np.log(cell),
        free=-logsumexp(-energy, 1),
        hidden_mean=joint @ h / joint.sum(1)[:, None],
        visible_mean=joint.T @ v / joint.sum(0)[:, None],
    )


@pytest.fixture(scope="session")
def tiny():
    return tiny_rbm


@pytest.fixture(scope="session")
def truth():
    return enumerated


@pytest.fixture(scope="session")
def frequencies():
    """How often each state of `bit_rows` occurs."""

    def count(v):
        codes = np.asarray(v, int) @ 2 ** np.arange(v.shape[1])[::-1]
        return np.bincount(codes, minlength=2 ** v.shape[1]) / len(v)

    return count


@pytest.fixture(scope="session")
def patterns():
    """Two opposite patterns of six bits, with one bit in twenty flipped."""
    rng = np.random.default_rng(0)
    clean = np.array([1, 1, 1, 0, 0, 0]) ^ rng.integers(2, size=(256, 1))
    return (clean ^ (rng.random(clean.shape) < 0.05)).astype(np.float32)
