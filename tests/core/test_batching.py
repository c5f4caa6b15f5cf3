import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rjax
from rjax.core import batching, jit
from rjax.core.programs import equations
from tests.helpers import stack


def counted(calls, x):
    jax.debug.callback(lambda: calls.append(1))
    return x


@pytest.mark.parametrize("needed", [[False, False], [False, True]])
def test_a_fallback_runs_only_if_a_member_needs_it(needed):
    calls = []

    def member(flag, x):
        return batching.fallback(flag, lambda: counted(calls, -x), x)

    result = jax.jit(jax.vmap(member))(np.array(needed), jnp.ones(2))
    jax.effects_barrier()
    assert result.tolist() == [-1 if flag else 1 for flag in needed]
    assert len(calls) == any(needed)


def test_members_share_what_depends_on_none_of_them():
    function = batching.sequential_vmap(lambda shared, own: jnp.sin(shared) * jnp.cos(own))
    batched = jax.vmap(function, (None, 0))
    np.testing.assert_allclose(batched(1.0, jnp.arange(3.0)), np.sin(1) * np.cos([0, 1, 2]), 1e-6)
    program = jax.make_jaxpr(batched)(1.0, jnp.arange(3.0))
    (loop,) = [each for each in equations(program) if each.primitive.name == "scan"]
    inside = {each.primitive.name for each in equations(loop.params["jaxpr"])}
    assert "cos" in inside
    assert "sin" not in inside


@pytest.mark.parametrize("name", ["pca2d", "pca2d_l1_nongreedy", "pca_l1"])
def test_side_by_side_every_fallback_factorisation_stays_behind_a_branch(name, monkeypatch):
    monkeypatch.setattr(batching, "IN_TURN_ON", ())
    monkeypatch.setattr(jit, "_program", jit._program.__wrapped__)
    members = np.stack([stack(0, (10, 8, 6))] * 2)
    program = jax.make_jaxpr(jax.vmap(lambda x: rjax.METHODS[name](x, 3)))(members)

    def count(jaxpr):
        return sum(each.primitive.name in ("svd", "qr") for each in equations(jaxpr))

    conds = [each for each in equations(program) if each.primitive.name == "cond"]
    rare = [each for each in conds if len(each.params["branches"]) == 2]
    guarded = sum(count(branch) for each in rare for branch in each.params["branches"])
    always = name == "pca_l1"  # the QR that makes a lifted basis orthonormal
    assert guarded == count(program) - always > 0
