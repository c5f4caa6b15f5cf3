"""Derivatives of solutions, from the equations that they satisfy rather than the way to them.

These run only when a fit is differentiated. None of their memory grows with the iterations.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import gmres
from jaxtyping import Float

from rjax.core import linalg
from rjax.core.batching import sequential_vmap
from rjax.core.numerics import epsilon, norm, power_of_two_scale, safe_divide, safe_sqrt

State = TypeVar("State")

_RESTART, _MOST_RESTARTS = 40, 25  # of GMRES
_TIE = 16  # rounding units of the largest eigenvalue, within which two are equal


def fixed_point(step: Callable[[State], State], solution: State) -> State:
    """Return `solution`, with the derivative that it has as a fixed point of `step`.

    From x = T(x, θ) follows dx = (I - ∂T/∂x)⁻¹ ∂T/∂θ dθ, where θ is whatever `step` closes over.
    The fixed point must be isolated, and its parts of like size. Where the linear system cannot be
    solved the derivative is NaN, never a wrong number.
    """
    flat, unflatten = ravel_pytree(solution)

    def residual(x: Array) -> Array:
        return x - ravel_pytree(step(unflatten(x)))[0]

    def tangent_solve(operator: Callable[[Array], Array], right: Array) -> Array:
        return lax.custom_linear_solve(operator, right, _solve, _solve)

    return unflatten(lax.custom_root(residual, flat, lambda _, x: x, tangent_solve))


def _solve(operator: Callable[[Array], Array], right: Array) -> Array:
    scale, eps = power_of_two_scale(right), epsilon(right)
    right /= scale
    x, _ = gmres(
        operator,
        right,
        tol=eps**0.7,
        restart=min(_RESTART, len(right)),
        maxiter=_MOST_RESTARTS,
        solve_method="incremental",
    )
    return jnp.where(norm(operator(x) - right) <= eps**0.25 * norm(right), scale * x, jnp.nan)


@jax.custom_jvp
def eigh(matrix: Float[Array, "m m"]) -> tuple[Float[Array, " m"], Float[Array, "m m"]]:
    """`linalg.eigh`, with a finite derivative at equal eigenvalues: their vectors do not mix.

    Members of a `vmap` run in turn on a CPU, where batched LAPACK calls can deadlock.
    """
    return sequential_vmap(linalg.eigh)(matrix)


@eigh.defjvp
def _eigh_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    values, vectors = eigh(*primals)
    change = vectors.T @ tangents[0] @ vectors
    gaps = values[None] - values[:, None]
    apart = abs(gaps) > _TIE * epsilon(values) * abs(values).max()
    mixing = jnp.where(apart, 1 / jnp.where(apart, gaps, 1), 0)
    return (values, vectors), (jnp.diag(change), vectors @ (mixing * change))


def principal_axes(
    rows: Float[Array, "... m"], basis: Float[Array, "m k"]
) -> tuple[Float[Array, " k"], Float[Array, "m k"]]:
    """The rows' k leading squared singular values, and a `basis` of their leading subspace.

    The basis is returned as given, but turns with the axes as the rows change.
    """
    rows, k = rows.reshape(-1, rows.shape[-1]), basis.shape[1]
    if len(rows) >= rows.shape[1]:
        values, axes = eigh(linalg.gram(rows))
        return values[:k], turning_with(axes[:, :k], basis)
    rows = jnp.pad(rows, ((0, max(k - len(rows), 0)), (0, 0)))
    values, mixes = eigh(rows @ rows.T)
    lengths = safe_sqrt(_above_rounding(values)[:k])
    return values[:k], turning_with(safe_divide(rows.T @ mixes[:, :k], lengths[None]), basis)


def turning_with(axes: Float[Array, "m k"], basis: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """`basis`, which moves as `axes` of the same span do, whatever their signs and order."""
    basis, held = lax.stop_gradient((basis, axes))
    return basis + (axes - held) @ (held.T @ basis)


@jax.custom_jvp
def polar(matrix: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """`linalg.polar`, with a derivative that is right at equal singular values too."""
    return sequential_vmap(linalg.polar)(matrix)


@polar.defjvp
def _polar_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # With matrix = P H, the part of dP within P's span solves a Sylvester equation in H.
    factor = polar(*primals)
    singular, axes = eigh(factor.T @ primals[0])
    singular, left, change = _above_rounding(singular), factor @ axes, tangents[0] @ axes
    inside = left.T @ change
    rotation = safe_divide(inside - inside.T, singular[:, None] + singular[None])
    outside = safe_divide(change - left @ inside, singular[None])
    return factor, (left @ rotation + outside) @ axes.T


def _above_rounding(values: Array) -> Array:
    return jnp.where(values > _TIE * epsilon(values) * values[0], values, 0)
