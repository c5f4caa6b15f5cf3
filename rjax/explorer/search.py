"""Choosing a method's options: minimise a criterion of the fit by its implicit gradient."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import warn
from rjax.core.errors import InputError
from rjax.core.jit import compiled, is_eager
from rjax.core.models import ImageModel, Model
from rjax.core.numerics import safe_divide
from rjax.explorer import criteria
from rjax.explorer.descent import Stopping, descend, map_members
from rjax.explorer.optimizers import BRACKETING, QUASI_NEWTON, Optimizer
from rjax.explorer.results import Exploration as Exploration
from rjax.explorer.results import Trajectories
from rjax.explorer.space import Bounds, Space
from rjax.methods.gc2dpca import follow, gc2dpca
from rjax.noise import Noise

if TYPE_CHECKING:
    from optax import GradientTransformation

_FLAT_RANGE = 0.002
# The least gain that is worth a step, as a share of the criterion. GC2DPCA's own jitter is greater
# than that of the smooth fits.
_LEAST_GAIN, _LEAST_GAIN_IN_S = 1e-4, 1e-3
_CROWDING = 1.5  # a power that moves the starts towards small S, where most happens


def explore(
    method: Callable[..., Model],
    data: ArrayLike,
    k: int | tuple[int, int],
    bounds: Bounds,
    *,
    clean: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    validation: ArrayLike | None = None,
    criterion: str | Callable[[Model, Array], Array] | None = None,
    starts: int | Mapping[str, ArrayLike] = 3,
    noise: Noise | None = None,
    seeds: int = 3,
    key: Array | None = None,
    optimizer: "GradientTransformation | None" = None,
    tolerance: ArrayLike = 0.002,
    max_steps: int = 100,
    **fixed: object,
) -> Exploration:
    """Find the options with which a method does best, by gradient descent from several starts.

    By default the criterion is the reconstruction error of the samples that look undamaged. In a
    table those are the half nearest to the median. Where an option has no slope, as a hard cap has
    none, a difference stands in for it. The optimum is local.

    Args:
        method: Any method written in JAX, such as one from `from_loss`.
        data: Images (n, h, w) or a table (n, m), as the method takes them.
        k: The number of components.
        bounds: `(low, high)` for each option to search, with arrays for an option that is an array.
            Positive bounds that are a factor of 10 or more apart are searched in logarithms.
        clean: (n,) booleans that mark the undamaged samples, if they are known.
        labels: One for each sample: minimise a smooth nearest-neighbour loss instead.
        validation: Clean samples that are held out: minimise their error instead.
        criterion: Or minimise your own `f(model, data) -> number`.
        starts: How many starts to spread over the bounds, or a list of values for each option.
        noise: Average the criterion over `seeds` corruptions `noise(key, data)`.
        seeds: How many corruptions, drawn from `key`.
        key: The random key for the noise.
        optimizer: Any optax optimiser. By default one number is bracketed and bisected, and several
            take quasi-Newton steps.
        tolerance: A start has settled when its step is under this share of each option's range.
        max_steps: The most steps for a start.
        **fixed: Other options of the method. For one with a name from this list, such as its own
            `tolerance`, pass `functools.partial(method, tolerance=...)` as the method.

    Returns:
        The best options, the fit with them, and the paths that led there.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> found = rjax.explore(rjax.l2p_2dpca, images, 3, {"p": (0.5, 2)})
        >>> bool(0.5 <= found.options["p"] <= 2), found.model.basis.shape
        (True, (16, 3))
    """
    samples = checks.floats(data, "data")
    space = Space.of(bounds, samples.dtype)
    if twice := sorted({*bounds} & {*fixed}):
        raise InputError(f"{twice[0]} cannot be both searched and fixed")
    k = tuple(k) if isinstance(k, tuple | list) else checks.count(k, "k")  # type: ignore[assignment]
    _check_ends(partial(method, **fixed), samples, k, space)
    judge, cases = criteria.choose(
        samples,
        clean=clean,
        labels=labels,
        validation=validation,
        criterion=criterion,
        noise=noise,
        seeds=seeds,
        key=key,
    )
    shares = checks.number(tolerance, "tolerance", samples.dtype)
    found = _search(
        _Call.of(method, k, fixed),
        judge,
        cases,
        space,
        space.starts(starts),
        Stopping(shares, _LEAST_GAIN),
        optimizer or (QUASI_NEWTON if space.logarithmic.ndim else BRACKETING),
        max_steps,
    )
    return replace(found, model=method(data, k, **fixed, **found.options))


def explore_s(
    images: ArrayLike,
    k: int,
    *,
    clean: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    validation: ArrayLike | None = None,
    criterion: str | Callable[[ImageModel, Array], Array] | None = None,
    starts: int | ArrayLike = 3,
    bounds: tuple[float, float] = (0.0, 3.0),
    per_component: bool = False,
    noise: Noise | None = None,
    seeds: int = 3,
    key: Array | None = None,
    optimizer: "GradientTransformation | None" = None,
    tolerance: ArrayLike = 0.05,
    max_steps: int = 30,
) -> Exploration:
    """Find the exponent S at which GC2DPCA does best: `explore`, with settings that suit S.

    By default the criterion is the reconstruction error of the images that look undamaged.

    Args:
        images: A stack of shape (n, h, w).
        k: The number of components.
        clean: (n,) booleans that mark the undamaged images, if they are known.
        labels: One for each image: minimise a smooth nearest-neighbour loss instead.
        validation: Clean images that are held out: minimise their error instead.
        criterion: Or your own `f(model, images) -> number`, or "phi" for the paper's objective.
        starts: How many starts to spread over the bounds, or their values.
        bounds: The least and greatest S.
        per_component: Give each component an S of its own.
        noise: Average the criterion over `seeds` corruptions `noise(key, images)`.
        seeds: How many corruptions, drawn from `key`.
        key: The random key for the noise.
        optimizer: Any optax optimiser. The default strides until the slope turns, then bisects.
        tolerance: A start has settled when its step in S is shorter than this.
        max_steps: The most steps for a start.

    Returns:
        The best S as `s`, the exact fit there as `model`, and the paths that led there.

    Example:
        >>> import rjax
        >>> found = rjax.explore_s(rjax.datasets.views(4, 5, 16).data, 3)
        >>> bool(0 <= found.s <= 3), found.model.basis.shape
        (True, (16, 3))
    """
    images = checks.images(images, k)
    dtype, shape = images.dtype, (int(k),) if per_component else ()
    low, high = checks.number(bounds, "bounds", dtype, shape=(2,))
    space = Space.of({"s": (low + np.zeros(shape, dtype), high)}, dtype, logarithms=False)
    if isinstance(starts, int | np.integer):
        starts = (
            low
            + (high - low)
            * ((np.arange(checks.count(starts, "starts")) + 0.5) / starts) ** _CROWDING
        )
    judge, cases = criteria.choose(
        images,
        clean=clean,
        labels=labels,
        validation=validation,
        criterion=criterion,
        noise=noise,
        seeds=seeds,
        key=key,
    )
    shares = checks.number(tolerance, "tolerance", dtype) / (high - low)
    found = _search(
        _Call.of(_rough_gc2dpca, int(k), {}),
        judge,
        cases,
        space,
        space.starts({"s": starts}),
        Stopping(shares, _LEAST_GAIN_IN_S),
        optimizer or BRACKETING,
        max_steps,
    )
    return replace(found, model=gc2dpca(images, k, found.s))


def _rough_gc2dpca(images: Array, k: int, s: Array) -> ImageModel:
    """A descent can do with a rough gradient, which is a third cheaper."""
    model = gc2dpca(images, k, lax.stop_gradient(s))
    return follow(model, images, None, None, jnp.broadcast_to(s, k), None, rough=True)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Call:
    """A method with its k and fixed options, of which arrays and real numbers are traced."""

    arrays: dict[str, Any]
    choices: tuple[tuple[str, Hashable], ...] = jax.tree.static()
    method: Callable[..., Model] = jax.tree.static()  # noqa: RUF009
    k: Hashable = jax.tree.static()  # noqa: RUF009

    @classmethod
    def of(cls, method: Callable[..., Model], k: Hashable, fixed: dict[str, Any]) -> Self:
        def is_choice(value: object) -> bool:
            return isinstance(value, str | int | np.integer) or callable(value)

        arrays = {name: value for name, value in fixed.items() if not is_choice(value)}
        return cls(arrays, tuple(item for item in fixed.items() if is_choice(item[1])), method, k)

    def __call__(self, data: Array, options: dict[str, Array]) -> Model:
        return self.method(data, self.k, **self.arrays, **dict(self.choices), **options)


def _check_ends(method: Callable[..., Model], data: Array, k: Hashable, space: Space) -> None:
    """Let the method refuse a bound, which it cannot do once the options are traced."""
    for end in space.limits:
        try:
            with jax.default_matmul_precision("highest"):  # so that the search reuses this trace
                jax.eval_shape(lambda x, end=end: method(x, k, **space.options(end)), data)
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise InputError(
                "explore needs a method written in JAX. Search any other with sweep(select=...)"
            ) from error


def _search(
    call: _Call,
    criterion: criteria.Criterion,
    cases: criteria.Cases,
    space: Space,
    starts: Array,
    stopping: Stopping,
    optimizer: Any,
    max_steps: int,
) -> Exploration:
    """An exploration that lacks only its model."""
    unplaced = is_eager() and not criteria.is_placed((call, cases))
    found = _descend(
        call,
        cases,
        space,
        starts,
        stopping,
        criterion=criterion,
        optimizer=optimizer,
        max_steps=checks.count(max_steps, "max_steps"),
        across_devices=unplaced and jax.local_device_count() > 1,
    )
    if not checks.is_traced(found.value):
        if not np.isfinite(found.value):
            raise InputError("the criterion was not finite at any start")
        if not found.converged:
            warn("the explorer did not settle: it needs a larger max_steps")
    return replace(found, options={name: found.options[name] for name, _ in space.layout})


@compiled
def _descend(
    call: _Call,
    cases: criteria.Cases,
    space: Space,
    starts: Array,
    stopping: Stopping,
    *,
    criterion: criteria.Criterion,
    optimizer: Any,
    max_steps: int,
    across_devices: bool,
) -> Exploration:
    def loss(given: tuple[_Call, criteria.Cases], point: Array) -> Array:
        call, cases = given

        def of_case(case: criteria.Cases) -> Array:
            model = call(case.train, space.options(space.values(point)))
            value = jnp.asarray(criterion(model, case.train, *case.side), point.dtype)
            if value.shape:
                raise InputError(f"the criterion must give one number, not shape {value.shape}")
            failed = model.info is not None and model.info.finite is not None and ~model.info.finite
            return jnp.where(failed, jnp.nan, value)

        if len(cases.train) == 1:
            return of_case(jax.tree.map(lambda leaf: leaf[0], cases))
        return map_members(of_case, cases).mean()

    if not isinstance(optimizer, Optimizer):
        import optax  # slow to import, but whoever passes its optimiser has done so

        optimizer = optax.with_extra_args_support(optimizer)
    bounds = space.points(space.limits)
    stopping = stopping._replace(step=stopping.step * (bounds[1] - bounds[0]))
    starts = jnp.clip(space.points(starts), bounds[:1], bounds[1:])
    paths, converged = descend(
        loss, (call, cases), starts, bounds, stopping, optimizer, max_steps, across_devices
    )

    values = jnp.where(jnp.isnan(paths.value), jnp.inf, paths.value).ravel()
    visited = paths.x.reshape(len(values), *starts.shape[1:])
    best = visited[values.argmin()]
    places, stretch = jax.jvp(space.values, (paths.x,), (jnp.ones_like(paths.x),))
    gradients = space.options(paths.gradient / stretch)
    return Exploration(
        space.options(space.values(best)),
        values.min(),
        None,  # type: ignore[arg-type]
        Trajectories(space.options(places), paths.value, gradients, paths.steps),
        None if best.ndim else space.values(_flat_range(visited, values)),
        jnp.any((best <= bounds[0]) | (best >= bounds[1])),
        converged,
    )


def _flat_range(visited: Array, values: Array) -> Array:
    """How far chords from the best point stay within the margin; a convex curve lies below."""
    x, best = visited[values.argmin()], values.min()
    margin, rise = _FLAT_RANGE * abs(best), values - best
    reach = x + (visited - x) * jnp.where(rise <= margin, 1, safe_divide(margin, rise))
    return jnp.stack([reach.min(), reach.max()])
