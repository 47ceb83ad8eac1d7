"""The contract of every learner: jit, vmap, stack, sweep, Ensemble and save."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jdbn
from jdbn import CD, DBN, LWDA, rbm


@jdbn.pytree
class Tanh:
    """A unit type from outside the package."""

    def init(self, size):
        return self

    def mean(self, pre):
        return jnp.tanh(pre)

    def sample(self, key, pre):
        return jnp.where(2 * jdbn.random.uniform(key, pre.shape) - 1 < jnp.tanh(pre), 1.0, -1.0)


@jdbn.pytree
class Verdict:
    ok: jax.Array
    score: jax.Array


@jdbn.pytree
class Descent:
    """A fine-tuner from outside the package."""

    rate: float = 0.02

    def tune(self, key, network, data):
        def loss(params):
            deviance = data.loss.deviance(network.with_params(params)(data.x), data.y)
            return deviance @ data.weights / data.weights.sum()

        def step(_, params):
            return jax.tree.map(lambda p, g: p - self.rate * g, params, jax.grad(loss)(params))

        network = network.with_params(jax.lax.fori_loop(0, 500, step, network.params))
        score = data.error(network(data.x))
        return network, Verdict(jnp.isfinite(score), score)


rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (150, 2))
Y = X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=150)
KEY = jax.random.key(0)
FROZEN = jdbn.FrozenPLSR()
PLAIN = DBN(hidden=(12,), finetune=FROZEN, skip=False)
VSP_DR = CD(epochs=2, final_momentum=0.9, variable_rate=rbm.VariableRate(), dropout=0.1)
CONTINUOUS = rbm.Continuous()

LEARNERS = {
    "plsr": DBN(hidden=(8,), finetune=jdbn.PLSR(sweeps=8)),
    "lm": replace(PLAIN, finetune=jdbn.LM(steps=15)),
    "chain": replace(PLAIN, finetune=(FROZEN, jdbn.Backprop(epochs=3, dropout=0.05))),
    "plug-ins": replace(PLAIN, units=Tanh(), finetune=Descent(), initial=jdbn.FanIn()),
    "every pre-training option": replace(
        PLAIN, visible=CONTINUOUS, units=CONTINUOUS, pretrain=VSP_DR, augment=LWDA()
    ),
    "rbf": jdbn.RBF(centres=12),
}


def resized(config, size):
    if isinstance(config, jdbn.RBF):
        return replace(config, centres=sum(size))
    return replace(config, hidden=size)


def rmse(model, x=X, y=Y):
    return np.sqrt(np.mean((jdbn.predict(model, x) - y) ** 2))


# The tests of `Backprop` and of pre-training pad the other two.
@pytest.mark.parametrize(
    "name", [pytest.param("plsr", marks=pytest.mark.core), "lm", "plug-ins", "rbf"]
)
@pytest.mark.slow
def test_a_padded_member_under_vmap_is_the_model_alone(name, x64, tmp_path):
    small = LEARNERS[name]
    alone, info = jdbn.fit(KEY, X, Y, small)
    assert rmse(alone) < 0.7 * Y.std()

    batch = jdbn.stack([small, resized(small, (14, 5))])
    models, infos = jax.vmap(jdbn.fit, (None, None, None, 0))(KEY, X, Y, batch)
    assert infos.ok.all()
    assert infos.score[0] == pytest.approx(float(info.score), rel=1e-6)
    jdbn.save(tmp_path / "batch.npz", models)
    member = jax.tree.map(lambda leaf: leaf[0], jdbn.load(tmp_path / "batch.npz"))
    for model in (member, jdbn.trim(member)):
        np.testing.assert_allclose(jdbn.predict(model, X), jdbn.predict(alone, X), atol=1e-6)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.slow
def test_classes_in_an_ensemble_in_a_sweep(name, tmp_path):
    labels = np.digitize(Y, [-0.5, 0.5])
    config = jdbn.Ensemble(replace(LEARNERS[name], classes=3), members=2)
    result = jdbn.sweep(KEY, X, labels, [config], seeds=2)
    jdbn.save(tmp_path / "best.npz", result.best())
    model = jdbn.load(tmp_path / "best.npz")
    predicted, probabilities = jax.device_get(
        (jdbn.predict(model, X), jdbn.predict_proba(model, X))
    )
    np.testing.assert_array_equal(predicted, probabilities.argmax(1))
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    each = [jdbn.predict_proba(member, X) for member in model.members]
    np.testing.assert_allclose(probabilities, np.mean(each, 0), atol=1e-5)
    accuracy = np.mean(predicted == labels)
    assert accuracy > 0.7
    assert probabilities.max(1).mean() < accuracy + 0.03  # about one standard error of 150 rows
    # The classes' shares alone give 1.1, and plain gradient descent stops far from its optimum.
    log_loss = -np.log(probabilities[np.arange(len(labels)), labels]).mean()
    assert log_loss < (0.65 if name == "plug-ins" else 0.4)
    held = result.held_out[0]
    assert result.scores.min() == pytest.approx(np.mean(predicted[held] != labels[held]))


@pytest.mark.core
def test_jit_and_vmap_over_keys_data_and_weights_agree_with_eager_calls(x64):
    config, keys = LEARNERS["plsr"], jax.random.split(KEY, 3)
    ys, weights = np.stack([Y, -Y, Y]), np.arange(150) % 3 != np.arange(3)[:, None]
    ys[2, 0] = np.nan

    def fit(key, y, weights):
        return jdbn.fit(key, X, y, config, weights=weights)

    models, infos = jax.jit(jax.vmap(fit))(keys, ys, weights)
    predictions = jax.vmap(jdbn.predict, (0, None))(models, X)
    for i in range(2):
        eager = jdbn.predict(fit(keys[i], ys[i], weights[i])[0], X)
        np.testing.assert_allclose(predictions[i], eager, atol=1e-6)
    assert infos.ok.tolist() == [True, True, False]
    assert np.isnan(predictions[2]).all()
    with pytest.raises(ValueError, match="batch of models"):
        jdbn.predict(models, X[:3])


@pytest.mark.slow
def test_a_diverging_member_is_flagged_and_changes_no_other():
    def batch(*rates):
        configs = [replace(LEARNERS["plsr"], pretrain=CD(learning_rate=rate)) for rate in rates]
        models, infos = jax.vmap(jdbn.fit, (None, None, None, 0))(KEY, X, Y, jdbn.stack(configs))
        return jax.vmap(jdbn.predict, (0, None))(models, X), infos

    (sound, _), (mixed, infos) = batch(0.01, 0.02), batch(0.01, 1e6)
    assert infos.ok.tolist() == [True, False]
    assert np.isinf(infos.score[1])
    np.testing.assert_array_equal(mixed[0], sound[0])


def test_new_rates_do_not_trace_again():
    traces = []

    @jdbn.pytree
    class Counted(Descent):
        def tune(self, *arguments):
            traces.append(self)
            return super().tune(*arguments)

    scores = {
        float(jdbn.fit(KEY, X, Y, DBN(4, CD(learning_rate=r), Counted(r), skip=False))[1].score)
        for r in (0.001, 0.002, 0.005, 0.01, 0.02)
    }
    assert (len(traces), len(scores)) == (1, 5)


def test_float32_data_stays_float32_under_x64(x64):
    configs = jdbn.stack([DBN(hidden=(3,)), DBN(hidden=(2, 2))])
    fit = jax.vmap(lambda config: jdbn.fit(KEY, np.float32(X), np.float32(Y), config)[0])
    assert {leaf.dtype.name for leaf in jax.tree.leaves(jax.eval_shape(fit, configs))} == {
        "float32"
    }


@pytest.mark.parametrize(
    ("other", "field"),
    [
        (DBN(finetune=jdbn.PLSR(sweeps=7)), "config.finetune.sweeps"),
        (DBN(pretrain=None), "config.pretrain"),
        (DBN(finetune=jdbn.LM()), "config.finetune"),
        (DBN(skip=False), "config.skip"),
    ],
)
def test_stack_names_the_field_in_the_way(other, field):
    with pytest.raises(ValueError, match=rf"differ in {field} "):
        jdbn.stack([DBN(), other])


@pytest.mark.core
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_core_lowers_for_accelerators(platform):
    def work(key, x, y):
        configs = jdbn.stack([DBN(hidden=(3,)), DBN(hidden=(2, 2))])
        models, _ = jax.vmap(jdbn.fit, (None, None, None, 0))(key, x, y, configs)
        machine, _ = rbm.train(key, rbm.init(key, 2, 3), jax.nn.sigmoid(x))
        predictions = jax.vmap(jdbn.predict, (0, None))(models, x)
        return predictions, machine.w, jdbn.pls.fit(x, y, 2).coef

    exported = jax.export.export(jax.jit(work), platforms=[platform])(KEY, X, Y)
    assert [value.shape for value in exported.out_avals] == [(2, 150), (2, 3), (2,)]
    assert "lapack" not in exported.mlir_module()


def test_a_batch_of_mixed_sizes_cannot_be_trimmed():
    configs = jdbn.stack([replace(PLAIN, finetune=None, hidden=h) for h in [(3,), (3, 2)]])
    models, _ = jax.vmap(jdbn.fit, (None, None, None, 0))(KEY, X, Y, configs)
    with pytest.raises(ValueError, match="pick one member"):
        jdbn.trim(models)


@jdbn.pytree
class Plane:
    """A model from outside the package, which knows nothing of shapes and names."""

    w: jax.Array

    def predict(self, x):
        return x @ self.w


@jdbn.pytree
class LeastSquares:
    def fit(self, key, data):
        weighted = data.x.T * data.refit_weights
        model = Plane(jnp.linalg.solve(weighted @ data.x, weighted @ data.y))
        return model, Verdict(jnp.array(True), data.score(model))


def test_a_plug_in_model_gets_shapes_names_and_single_rows(tmp_path):
    frame, y = pd.DataFrame(X, columns=["a", "b"]), X @ [1, -2]
    alone = jdbn.fit(KEY, frame, y, LeastSquares())[0]
    np.testing.assert_allclose(alone.w, [[1], [-2]], atol=1e-5)
    jdbn.save(tmp_path / "m.npz", alone)
    for model in (
        jdbn.load(tmp_path / "m.npz"),
        jdbn.sweep(KEY, frame, y, LeastSquares()).best(),
        jdbn.fit(KEY, frame, y, jdbn.Ensemble(LeastSquares()))[0],
    ):
        np.testing.assert_allclose(jdbn.predict(model, frame[["b", "a"]]), y, atol=1e-4)
        assert jdbn.predict(model, X[0]).shape == ()


def test_the_spread_of_an_ensemble_of_lines_is_their_standard_error():
    x, far = X[:, :1], np.array([[100.0]])
    y = X[:, 0] + np.random.default_rng(1).normal(size=150)
    model, _ = jdbn.fit(KEY, x, y, jdbn.Ensemble(LeastSquares(), members=64), validation=False)
    assert jdbn.predict_std(model, far)[0] == pytest.approx(100 / np.linalg.norm(x), rel=0.3)
    assert jdbn.predict(model, far)[0] == pytest.approx(100 * (y @ x / (x.T @ x)).item(), abs=0.3)
