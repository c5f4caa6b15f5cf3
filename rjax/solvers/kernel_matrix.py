"""Samples in a kernel's feature space: the whole kernel matrix, or Nyström's factor of it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.kernels import KERNELS, Kernel, squared_distances
from rjax.core.linalg import combine, gram, orientation, pairwise
from rjax.core.models import Info, KernelModel
from rjax.core.numerics import (
    average,
    centre,
    epsilon,
    power_of_two_scale,
    safe_divide,
    safe_sqrt,
    typical,
)

MOST_SAMPLES = 20_000  # without landmarks; one such matrix takes 1.6 GB in float32
_WIDTH_SAMPLES = 1024  # at most this many set the Gaussian's default width


@jax.tree_util.register_static
@dataclass(frozen=True)
class Shape:
    """The kernel options that fix the computation."""

    name: str
    degree: int


class KernelOptions(NamedTuple):
    """Checked kernel options. `landmarks` are sample indices."""

    shape: Shape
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
    landmarks: Any = None,
    key: Array | None = None,
) -> tuple[Array, KernelOptions]:
    """Check what all kernel methods take, and draw the landmarks."""
    samples = checks.table(data)
    n, dtype = len(samples), samples.dtype
    shape = Shape(checks.choice(kernel, "kernel", KERNELS), checks.count(degree, "degree"))
    if kernel == "precomputed" and (samples.shape != (n, n) or landmarks is not None):
        raise InputError(f"a precomputed kernel is square and takes no landmarks: {samples.shape}")
    if landmarks is None:
        checks.count(k, "k", most=n, limit=f"the number of samples, n_samples={n}")
        if n > MOST_SAMPLES and kernel != "precomputed":
            raise InputError(
                f"the kernel matrix of {n:,} samples would take {n * n * dtype.itemsize / 1e9:.1f} "
                f"GB; past {MOST_SAMPLES:,} samples pass landmarks, such as landmarks=500"
            )
    else:
        count = min(checks.count(landmarks, "landmarks", most=MOST_SAMPLES), n)
        checks.count(k, "k", most=count, limit="the number of landmarks")
        order = (
            np.random.default_rng(0).permutation(n)
            if key is None
            else jax.random.permutation(key, n)
        )
        landmarks = order[:count]
    gamma = None if gamma is None else checks.number(gamma, "gamma", dtype, positive=True)
    return samples, KernelOptions(shape, gamma, checks.number(coef0, "coef0", dtype), landmarks)


class KernelSpace(NamedTuple):
    """Kernel values of the samples, in `units`, against themselves or against landmarks.

    With landmarks, `columns @ whitening` are features whose products approximate the kernel.
    """

    samples: Array
    kernel: Kernel | None
    columns: Array
    units: Array
    whitening: Array | None

    @classmethod
    def of(cls, samples: Array, options: KernelOptions) -> "KernelSpace":
        """Evaluate the kernel."""
        chosen = options.landmarks
        if options.shape.name == "precomputed":
            kernel, columns = None, samples
        else:
            kernel, columns = _evaluate(samples, options)
        units = power_of_two_scale(columns)
        columns = jnp.where(jnp.isfinite(columns).all(), columns / units, 0)
        whitening = None
        if chosen is not None:
            values, axes = jnp.linalg.eigh(columns[chosen])
            whitening = safe_divide(
                axes, safe_sqrt(values * (values > 8 * epsilon(values) * values[-1]))[None]
            )
        return cls(samples, kernel, columns, units, whitening)

    @property
    def true_units(self) -> Array:
        """What one of `columns` amounts to. A linear kernel is evaluated on rescaled samples."""
        linear = self.kernel is not None and self.kernel.name == "linear"
        return self.units * self.kernel.scale**2 if linear else self.units  # type: ignore[union-attr]

    @property
    def rounding(self) -> float:
        """The rounding error of a kernel value."""
        return 32 * epsilon(self.columns)

    def model(self, basis: Array, centring: Array, weights: Array, info: Info) -> KernelModel:
        """The model with features `(kernel(x) - its mean under centring) @ basis`, in true units.

        Its pre-image is the weighted least-squares map from features back to samples.
        """
        column_mean = average(self.columns, centring)
        features = (self.columns - column_mean[None]) @ basis
        signs = orientation(features)[None]
        basis, features = basis * signs, features * signs
        if self.kernel is None:
            column_mean = jnp.where(jnp.isfinite(self.samples).all(), column_mean, jnp.nan)
            return KernelModel(basis / self.units, column_mean * self.units, None, None, info)
        shares = safe_sqrt(weights / weights.sum())[:, None]
        middle, mean = average(features, weights), average(self.samples, weights)
        features = (features - middle[None]) * shares
        lengths = safe_sqrt(jnp.sum(features**2, 0, keepdims=True))
        features = safe_divide(features, lengths)
        slopes = combine(self.samples - mean[None], features * shares)
        recovery = safe_divide(slopes @ jnp.linalg.pinv(gram(features), hermitian=True), lengths)
        mean = mean - recovery @ middle
        return KernelModel(
            basis / self.units, column_mean * self.units, self.kernel, mean, info, recovery
        )


def _evaluate(samples: Array, options: KernelOptions) -> tuple[Kernel, Array]:
    deviations, origin, scale = centre(samples)
    name, degree, chosen = options.shape.name, options.shape.degree, options.landmarks
    points = deviations if chosen is None else deviations[chosen]
    products = pairwise(deviations) if chosen is None else deviations @ points.T
    kernel = Kernel(points, origin, scale, scale**2, options.coef0, name, degree)
    if options.gamma is not None:
        kernel = replace(kernel, gamma=options.gamma * scale**2)
    elif name == "gaussian":
        few = slice(None, None, -(-len(points) // _WIDTH_SAMPLES))
        among = (products if chosen is None else products[chosen])[few, few]
        kernel = replace(kernel, gamma=1 / _median_distance(points[few], among))
    elif name == "polynomial":
        size = jnp.mean(jnp.sum(deviations**2, 1)) + jnp.sum((origin / scale) ** 2)
        kernel = replace(kernel, gamma=safe_divide(1, size))
    return kernel, kernel.of_products(deviations, products)


def _median_distance(points: Array, products: Array) -> Array:
    """The median squared distance between two points, not counting rounding as distance."""
    if len(points) < 2:
        return jnp.ones((), points.dtype)
    distances = squared_distances(points, points, products)[np.triu_indices(len(points), 1)]
    return typical(jnp.where(distances > 32 * epsilon(points) * distances.mean(), distances, 0))
