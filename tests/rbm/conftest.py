import itertools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

from jdbn import rbm
from jdbn.data.scaling import Scaler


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


def tiny_stack(seed=0):
    """3 visible units, two untied layers of 2, and a top RBM of 3 hidden units with 3 classes."""
    sizes = [(3, 2), (2, 2)] * 2
    lower = [tiny_rbm(*size, seed=5 * seed + i) for i, size in enumerate(sizes)]
    top = tiny_rbm(5, 3, seed=5 * seed + 4, scale=1.5, units=rbm.Softmax(3))
    scalers = tuple(Scaler(jnp.zeros(size), jnp.ones(size)) for size in (3, 2, 2))
    return rbm.RBMStack((*lower[:2], top), scalers, tuple(lower[2:]))


@jax.jit
def enumerated_stack(stack):
    """`log p(v, h1, h2, label)` and `log q(h1, h2 | v)` of a `tiny_stack`, for all `bit_rows`."""

    def conditional(given, w, bias):
        return jax.nn.log_softmax((given @ w + bias) @ bit_rows(len(bias)).T)

    top, h = stack.rbms[-1], bit_rows(3)
    v = np.array([[[*features, *label] for label in np.eye(3)] for features in bit_rows(2)])
    marginal = jax.nn.logsumexp((v @ top.a)[..., None] + h @ top.b + v @ top.w @ h.T, -1)
    down = [conditional(bit_rows(2), p.w.T, p.a).T for p in stack.generative]
    up = [conditional(bit_rows(len(p.a)), p.w, p.b) for p in stack.rbms[:-1]]
    log_p = down[0][..., None, None] + down[1][..., None] + marginal - jax.nn.logsumexp(marginal)
    return log_p, up[0][..., None] + up[1]


@pytest.fixture(scope="session")
def belief():
    """A tiny belief network with labels, the means to enumerate it, and its visible states."""
    stack = tiny_stack()
    joint = np.exp(np.asarray(enumerated_stack(stack)[0], float)).sum((1, 2))
    return SimpleNamespace(
        stack=stack, draw=tiny_stack, enumerate=enumerated_stack, v=bit_rows(3), joint=joint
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
