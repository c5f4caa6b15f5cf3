"""Arithmetic that stays finite and free of scale."""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

_PARTS = 8  # of a table, added up before they are counted
_LEAST_DRIFT = 1e-3  # rounding units of the mean
_SMALL_ARRAY = 2**17
_QUICK_TO_SORT = 2048  # values. A sort is one step of a program, where a bisection is a dozen


def epsilon(like: Array) -> float:
    """The rounding unit of an array's dtype."""
    return float(jnp.finfo(like.dtype).eps)


def matvec(a: Array, b: Array) -> Array:
    """`a @ b` for a matrix and a vector, in either order.

    A CPU always has full precision, but asking it for that makes jax 0.12 six times slower here.
    """
    return lax.platform_dependent(
        a,
        b,
        cpu=partial(jnp.matmul, precision="default"),
        default=partial(jnp.matmul, precision="highest"),
    )


def safe_divide(numerator: ArrayLike, denominator: Array) -> Array:
    """The quotient, or zero where the denominator is not positive."""
    valid = denominator > 0
    return jnp.where(valid, numerator / jnp.where(valid, denominator, 1), 0)


def safe_sqrt(squares: Array) -> Array:
    """The square root, with a zero value and gradient where the argument is not positive."""
    empty = squares <= 0
    return jnp.where(empty, 0, jnp.sqrt(jnp.where(empty, 1, squares)))


def safe_power(x: Array, exponent: Array) -> Array:
    """The power, with a zero value and gradient where `x` is not positive."""
    empty = x <= 0
    return jnp.where(empty, 0, jnp.where(empty, 1, x) ** exponent)


def all_finite(tree: object, *flags: Array) -> Array:
    """Whether every number in a pytree is finite, and any further `flags` hold."""
    # One reduction of them all compiles faster than one of each.
    # A large array is summed first, as zeros that only NaN and infinity spoil: that is faster.
    leaves = [x if x.size <= _SMALL_ARRAY else jnp.sum(x - x) for x in jax.tree.leaves(tree)]
    return jnp.concatenate([part.ravel() for part in (*map(jnp.isfinite, leaves), *flags)]).all()


def norm(x: Array, axis: int | None = None) -> Array:
    """The Euclidean norm, with a finite gradient at zero."""
    return safe_sqrt(jnp.sum(x * x, axis))


def sample_norms(x: Array) -> Array:
    """The Frobenius norm of each sample."""
    return safe_sqrt(jnp.sum(x * x, tuple(range(1, x.ndim))))


def unit(x: Array) -> Array:
    """A vector, or each column of a matrix, at unit length. Zero stays zero."""
    squares = jnp.sum(x * x, 0, keepdims=True)
    return x * lax.rsqrt(jnp.where(squares > 0, squares, 1))


def per_sample(values: Array, like: Array) -> Array:
    """One value per sample, shaped to broadcast against `like`."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


def saturating_exp(logs: Array) -> Array:
    """exp, held just under the dtype's largest number."""
    return jnp.exp(jnp.minimum(logs, float(np.log(jnp.finfo(logs.dtype).max)) - 1e-3))


def fixed_random(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Fixed numbers with no structure that data could share, for starts and broken ties."""
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def power_of_two_scale(x: Array) -> Array:
    """A power of two near the largest entry: dividing by it is exact and keeps squares finite."""
    largest = lax.stop_gradient(jnp.max(jnp.abs(x)))
    info = jnp.finfo(x.dtype)
    exponent_bits = np.array(np.inf, x.dtype).view(f"int{info.bits}")
    power = (largest.view(exponent_bits.dtype) & exponent_bits).view(x.dtype)
    return jnp.where(power > 0, jnp.minimum(power, 2.0 ** (info.maxexp - 2)), 1)


def average(x: Array, weights: Array | None = None) -> Array:
    """The mean sample."""
    if weights is None:
        weights = jnp.ones(len(x), x.dtype)
    return matvec(safe_divide(weights, weights.sum()), x.reshape(len(x), -1)).reshape(x.shape[1:])


class Centred(NamedTuple):
    """Samples written as `mean + scale * deviations`, with deviations of at most about 1."""

    deviations: Array
    mean: Array
    scale: Array

    @property
    def rounding(self) -> Array:
        """The squared norm that a deviation can owe to the rounding of the data alone."""
        return jnp.sum((epsilon(self.mean) * self.mean / self.scale) ** 2)


def centre(x: Array, weights: Array | None = None, about: Array | None = None) -> Centred:
    """Subtract the mean sample, or `about`, and take out the units.

    Data that is not finite gives a NaN mean and zero deviations, on which every solver ends at
    once: LAPACK may never return from an infinity.
    """
    drift = jnp.zeros_like(x[0])  # the part of the mean that rounding takes from `about`
    if about is None:
        shares = jnp.ones(len(x), x.dtype) if weights is None else weights
        rough = average(x, weights)
        correction = jnp.sum(per_sample(shares / shares.sum(), x) * (x - rough[None]), 0)
        about = rough + correction
        drift = lax.stop_gradient(correction - lax.optimization_barrier(about - rough))
        # What is left of it in a constant pixel is only the rounding of the correction.
        drift = jnp.where(abs(drift) > _LEAST_DRIFT * epsilon(x) * abs(about), drift, 0)
    if weights is not None:
        x = jnp.where(per_sample(weights, x) > 0, x, about[None])
    finite = jnp.isfinite(about).all()
    scale = jnp.where(finite, power_of_two_scale(x - about[None]), 1)
    # XLA repeats cheap steps for each use of their result, but not a division that comes last.
    return Centred(jnp.where(finite, x - about[None] - drift[None], 0) / scale, about, scale)


def order_statistic(x: Array, rank: int) -> Array:
    """The `rank`-th least along the first axis, from 1. Bisecting the bits beats XLA's sort."""
    bits = jnp.finfo(x.dtype).bits
    integer = jnp.dtype(f"int{bits}")

    def reorder(pattern: Array) -> Array:  # bit patterns of negative floats run backwards
        return jnp.where(pattern < 0, pattern ^ jnp.iinfo(integer).max, pattern)

    keys = reorder(lax.stop_gradient(x).view(integer))
    spare = [(0, -len(x) % _PARTS)] + [(0, 0)] * (x.ndim - 1)
    padded = jnp.pad(keys, spare, constant_values=jnp.iinfo(integer).max)
    parts = jnp.split(padded, _PARTS)
    # Down the columns of a table a product counts far faster than a sum, and exactly up to 2²⁴.
    tally = jnp.float32 if x.ndim == 2 and len(x) < 2**24 else jnp.int32
    ones = jnp.ones(len(parts[0]), tally)

    def refine(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low & high) + ((low ^ high) >> 1)
        # XLA stores what it sums, so parts are added up first.
        counts = reduce(jnp.add, [(part <= middle[None]).astype(tally) for part in parts])
        total = counts.sum(0) if tally == jnp.int32 else matvec(ones, counts)
        enough = total >= rank
        return jnp.where(enough, low, middle + 1), jnp.where(enough, middle, high)

    return reorder(lax.fori_loop(0, bits, refine, (keys.min(0), keys.max(0)))[1]).view(x.dtype)


def median(x: Array) -> Array:
    """The median along the first axis."""
    lower, upper = _middle_values(x)
    return lower / 2 + upper / 2


@jax.custom_jvp
def _middle_values(x: Array) -> tuple[Array, Array]:
    """The two values that the median lies between. They are one if the count is odd."""
    if x.size <= _QUICK_TO_SORT:
        ordered = lax.sort(x, 0, is_stable=False)
        return ordered[(len(x) - 1) // 2], ordered[len(x) // 2]
    lower = order_statistic(x, (len(x) + 1) // 2)
    above = x > lower[None]
    upper = jnp.where(above.sum(0) * 2 == len(x), jnp.min(jnp.where(above, x, jnp.inf), 0), lower)
    return lower, upper


@_middle_values.defjvp
def _middle_values_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    def change(value: Array) -> Array:  # tied entries share it
        holders = (primals[0] == value[None]).astype(value.dtype)
        return safe_divide(jnp.sum(holders * tangents[0], 0), holders.sum(0))

    values = _middle_values(*primals)
    return values, tuple(map(change, values))


def typical(sizes: Array) -> Array:
    """A positive scale for non-negative values: their median, else their mean, else 1."""
    middle, mean = median(sizes), sizes.mean()
    return jnp.where(middle > 0, middle, jnp.where(mean > 0, mean, 1))
