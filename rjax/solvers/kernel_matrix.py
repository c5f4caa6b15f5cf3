"""Samples in a kernel's feature space: the whole kernel matrix, or Nyström's factor of it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.errors import InputError
from rjax.core.kernels import KERNELS, Kernel, squared_distances
from rjax.core.linalg import combine, eigh, gram, orientation, pairwise
from rjax.core.models import Info, KernelModel
from rjax.core.numerics import (
    Centred,
    average,
    centre,
    epsilon,
    power_of_two_scale,
    safe_divide,
    safe_sqrt,
    typical,
)
from rjax.solvers.regression import solve_ridge

MOST_SAMPLES = 20_000  # without landmarks; one such matrix takes 1.6 GB in float32
_WIDTH_SAMPLES = 1024  # at most this many set the Gaussian's default width
_KERNEL_ROUNDING = 32  # rounding units in a kernel value or a distance, which are long sums
_AVERAGED_ROUNDING = 4  # what is left of them in an average of many values
_NULL_EIGENVALUE = 8  # rounding units of the largest, under which one is not inverted


@jax.tree_util.register_static
@dataclass(frozen=True)
class Form:
    """The kernel options that fix the computation."""

    name: str
    degree: int


class KernelOptions(NamedTuple):
    """Checked kernel options. `landmarks` are sample indices."""

    form: Form
    gamma: Array | None
    coef0: Array
    landmarks: Array | None


def check_kernel(
    data: ArrayLike,
    k: int,
    kernel: str = "gaussian",
    gamma: ArrayLike | None = None,
    degree: int = 3,
    coef0: ArrayLike = 1.0,
    landmarks: int | None = None,
    key: Array | None = None,
) -> tuple[Array, KernelOptions, Components]:
    """Check what all kernel methods take, and draw the landmarks."""
    samples = checks.table(data)
    n, dtype = len(samples), samples.dtype
    form = Form(checks.choice(kernel, "kernel", KERNELS), checks.count(degree, "degree"))
    if kernel == "precomputed" and (samples.shape != (n, n) or landmarks is not None):
        raise InputError(f"a precomputed kernel is square and takes no landmarks: {samples.shape}")
    if landmarks is None:
        points, chosen = n, None
        checks.count(k, "k", most=n, limit=f"the number of samples, n_samples={n}")
        if n > MOST_SAMPLES and kernel != "precomputed":
            raise InputError(
                f"the kernel matrix of {n:,} samples would take {n * n * dtype.itemsize / 1e9:.1f} "
                f"GB; past {MOST_SAMPLES:,} samples it must be approximated",
                landmarks=500,
            )
    else:
        points = min(checks.count(landmarks, "landmarks", most=MOST_SAMPLES), n)
        checks.count(k, "k", most=points, limit="the number of landmarks")
        chosen = _shuffled(n, key)[:points]
    gamma = None if gamma is None else checks.number(gamma, "gamma", dtype, positive=True)
    options = KernelOptions(form, gamma, checks.number(coef0, "coef0", dtype), chosen)
    return samples, options, Components.of(k, samples, most=points, job=samples.size + n * points)


def _shuffled(n: int, key: Array | None) -> Array:
    if key is None:
        return np.random.default_rng(0).permutation(n)  # type: ignore[return-value]
    return jax.random.permutation(key, n)


class KernelSpace(NamedTuple):
    """The samples' kernel values against themselves or against landmarks.

    Attributes:
        data: The samples, unless the kernel is precomputed.
        kernel: Their kernel function, likewise.
        columns: Each sample's kernel values, in `units`: (n, p).
        units: NaN if any value was not finite. `columns` are then zero, so that solvers end.
        whitening: With landmarks, `columns @ whitening` are features whose products approximate
            the kernel.
    """

    data: Centred | None
    kernel: Kernel | None
    columns: Array
    units: Array
    whitening: Array | None

    @classmethod
    def of(cls, samples: Array, options: KernelOptions, whitening: Array | None = None) -> Self:
        """Evaluate the kernel. For a derivative, pass the `whitening` that the fit found."""
        if options.form.name == "precomputed":
            data, kernel, values = None, None, samples
        else:
            data = centre(samples)
            kernel, values = _evaluate(data, options)
        if kernel is not None and kernel.name == "gaussian":  # its values lie between 0 and 1
            gamma = kernel.scaled_gamma
            units, finite = jnp.ones_like(gamma), jnp.isfinite(gamma) & (gamma >= 0)
        else:
            units, finite = power_of_two_scale(values), jnp.isfinite(values).all()
        columns = jnp.where(finite, values / units, 0)
        if options.landmarks is not None:
            among = columns[options.landmarks]
            whitening = _whitening(among) if whitening is None else _whitening_of(among, whitening)
        return cls(data, kernel, columns, jnp.where(finite, units, jnp.nan), whitening)

    @property
    def true_units(self) -> Array:
        """What one of `columns` amounts to. A linear kernel is evaluated on rescaled samples."""
        if self.kernel is not None and self.kernel.name == "linear":
            return self.units * self.kernel.scale**2
        return self.units

    @property
    def rounding(self) -> float:
        """The rounding error of a kernel value."""
        return _KERNEL_ROUNDING * epsilon(self.columns)

    @property
    def averaged_rounding(self) -> float:
        """That of a variance or a component, which averages many kernel values."""
        return _AVERAGED_ROUNDING * epsilon(self.columns)

    def centred(self, weights: Float[Array, " n"] | None = None) -> Float[Array, "n p"]:
        """`columns` less their weighted mean."""
        return self.columns - average(self.columns, weights)[None]

    def model(
        self, basis: Array, gain: Array, centring: Array | None, weights: Array, info: Info
    ) -> KernelModel:
        """The model whose features are `gain * centred(centring) @ basis`.

        Its pre-image is the least-squares map from features back to samples, under `weights`.
        """
        features = self.centred(centring) @ basis
        signs = orientation(features)[None]
        basis = basis * signs * gain / self.units
        column_mean = average(self.columns, centring) * self.units
        if self.data is None:
            return KernelModel(basis, column_mean, None, None, info)
        intercept, slopes = _pre_image(self.data, features * signs, weights / weights.sum())
        recovery = safe_divide(slopes, gain)
        return KernelModel(basis, column_mean, self.kernel, intercept, info, recovery)


def _evaluate(data: Centred, options: KernelOptions) -> tuple[Kernel, Array]:
    x, chosen = data.deviations, options.landmarks
    if chosen is None:
        points, products = x, pairwise(x)
        squares = jnp.diag(products)
        distances = among = jnp.maximum(squares[:, None] + squares[None] - 2 * products, 0)
    else:
        points = x[chosen]
        products = x @ points.T
        distances = squared_distances(x, points, products)
        among = distances[chosen]
    if options.gamma is not None:
        gamma = options.gamma * data.scale**2
    elif options.form.name == "gaussian":
        gamma = 1 / _median_between_points(among)
    elif options.form.name == "polynomial":
        gamma = safe_divide(1, jnp.sum(x**2) / len(x) + jnp.sum((data.mean / data.scale) ** 2))
    else:
        gamma = data.scale**2
    name, degree = options.form.name, options.form.degree
    kernel = Kernel(points, data.mean, data.scale, gamma, options.coef0, name, degree)
    return kernel, kernel.of_products(x, products, distances)


def _median_between_points(distances: Float[Array, "p p"]) -> Array:
    """The median squared distance between two points, not counting rounding as distance."""
    stride = math.ceil(len(distances) / _WIDTH_SAMPLES)
    count = math.ceil(len(distances) / stride)
    if count < 2:
        return jnp.ones((), distances.dtype)
    # Around a circle, each point with the next, then each with the next but one: every pair once.
    pair = jnp.arange(math.comb(count, 2), dtype=jnp.int32)
    size = jnp.int32(count)
    first, second = lax.rem(pair, size), lax.rem(pair + 1 + lax.div(pair, size), size)
    between = distances.at[stride * first, stride * second].get(mode="promise_in_bounds")
    rounding = _KERNEL_ROUNDING * epsilon(between) * between.mean()
    return typical(jnp.where(between > rounding, between, 0))


def _whitening(among: Float[Array, "p p"]) -> Float[Array, "p p"]:
    """W, with WWᵀ the pseudo-inverse of the landmarks' kernel matrix."""
    values, axes = eigh((among + among.T) / 2)
    real = values > _NULL_EIGENVALUE * epsilon(values) * values[0]
    return safe_divide(axes, safe_sqrt(values * real)[None])


def _whitening_of(among: Float[Array, "p p"], found: Float[Array, "p p"]) -> Float[Array, "p p"]:
    """The W that was `found`, with a derivative that holds at equal eigenvalues too."""
    change = among - lax.stop_gradient(among)
    return found - found @ (found.T @ change @ found) / 2


def _pre_image(data: Centred, features: Array, shares: Array) -> tuple[Array, Array]:
    """The intercept and slopes of the samples' weighted regression on their features."""
    middle, roots = shares @ features, safe_sqrt(shares)[:, None]
    weighted = (features - middle[None]) * roots
    mixes = solve_ridge(gram(weighted), 0.0, (weighted * roots).T).T
    # Both are mixes of the samples, so that one pass over those gives them.
    both = combine(data.deviations, jnp.column_stack([shares - mixes @ middle, mixes])) * data.scale
    return data.mean + both[:, 0], both[:, 1:]
