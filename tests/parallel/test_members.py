"""`Members` against the plain Python sequence that it stands for."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdbn
from jdbn import parallel
from jdbn.parallel import Members


@jdbn.pytree
class Item:
    values: jax.Array
    info: jdbn.Info
    name: str = jdbn.static("item")


def item(index, size):
    values = np.arange(size, dtype=np.float32) + index
    return Item(values, jdbn.Info(np.bool_(index != 1), np.float32(index / 2)))


def batch(items):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *items)


ALIKE = [item(index, 2) for index in range(3)]
MIXED = [item(index, size) for index, size in enumerate([2, 2, 4])]
FORMS = {
    "batch": (Members.of(batch(ALIKE)), ALIKE),
    "tuple": (Members.of(tuple(MIXED)), MIXED),
    "groups": (Members((batch(MIXED[:2]), batch(MIXED[2:]))), MIXED),
}
every_form = pytest.mark.parametrize(("members", "items"), FORMS.values(), ids=FORMS)


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@every_form
def test_it_counts_loops_and_indexes_as_a_list_does(members, items):
    assert len(members) == 3
    assert Members.of(members) is members
    assert_same(list(members), items)
    for index in (0, 2, -1, -3, np.int64(1), jnp.array(2)):
        assert_same(members[index], items[index])
        assert_same(parallel.member(members, index), items[index])
    for index in (3, -4):
        with pytest.raises(IndexError):
            members[index]


@every_form
def test_an_attribute_has_an_entry_for_each_member(members, items):
    assert members.info.ok.tolist() == [True, False, True]
    assert members.info.score.tolist() == [0, 0.5, 1]
    assert_same(list(members.values), [one.values for one in items])
    assert not hasattr(members, "absent")


def test_a_static_field_of_unlike_members_names_the_remedy():
    assert FORMS["batch"][0].name == "item"
    with pytest.raises(AttributeError, match=r"members\[0\].name"):
        _ = FORMS["tuple"][0].name


@every_form
def test_each_pairs_members_with_their_own_arguments(members, items):
    def scaled(members, factors):
        return parallel.each(lambda one, factor: factor * one.values.sum(), members, factors)

    factors = np.array([1.0, 10.0, 100.0])
    expected = factors * [one.values.sum() for one in items]
    for call in (scaled, jax.jit(scaled)):
        np.testing.assert_array_equal(call(members, factors), expected)


def test_members_of_one_shape_take_vmap_and_a_traced_index():
    members = FORMS["batch"][0]
    np.testing.assert_array_equal(jax.vmap(lambda one: one.values.sum())(members), [1, 3, 5])
    assert_same(jax.jit(parallel.member)(members, 2), ALIKE[2])


@every_form
def test_it_survives_copy_pickle_and_save(members, items, tmp_path):
    jdbn.save(tmp_path / "members.npz", members)
    loaded = jdbn.load(tmp_path / "members.npz")
    for found in (copy.deepcopy(members), pickle.loads(pickle.dumps(members)), loaded):
        assert type(found) is Members
        assert_same(list(found), items)
