"""A whole method from a loss of the reconstruction error."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import method, one_warning, traits
from rjax.core.errors import InputError
from rjax.core.models import ImageModel, VectorModel
from rjax.core.numerics import Centred, all_finite, centre, epsilon, safe_sqrt, typical
from rjax.methods.reweighted import Scheme, fit, warn_of_collapse
from rjax.solvers.reweighting import closeness, median_sample, squared_norms
from rjax.solvers.tracking import padded

Loss = Callable[..., ArrayLike]
Per = Literal["sample", "row"]
Takes = Literal["images", "vectors"]

# An error e counts as √(e² + this²), in median errors, or an exact fit could get infinite weight.
_LEAST_ERROR = 1e-3
_FARTHEST = 0.23  # as a power of the largest float: 7e8 typical deviations in float32
_STOPPING = {"tolerance": 1e-5, "max_iterations": 200}
_PROBED_ERRORS = np.geomspace(_LEAST_ERROR, 1e4, 701)  # where a faulty loss is examined


def from_loss(
    loss: Loss, *, per: Per = "sample", takes: Takes = "images", name: str | None = None
) -> "LossMethod":
    r"""Make a method that minimises your own loss ρ of the reconstruction errors.

    The result is a method like any other: it is compiled and differentiable, and works in `sweep`,
    `explore` and `sklearn.estimator`. With the errors $e$ of $(A_i - M)(I - V V^\top)$,

    $$
    \min_{V^\top V = I, \, M} \sum \rho(e / u) , \qquad
    w \leftarrow \frac{\partial \rho}{\partial (e^2)} .
    $$

    Each step takes the mean M and the basis V from a PCA with the weights w, which come from
    automatic differentiation. If ρ is concave in $e^2$, as robust losses are, no step raises the
    objective. Otherwise steps are damped until they settle. The optimum is local.

    The first weights fall with the distance from the coordinate-wise median. The unit u is the
    median error of that first fit, so ρ sees errors of about 1 in any units. They are kept above
    0.001, so that an exact fit gets a finite weight.

    Args:
        loss: `loss(error, **options)`, written with `jax.numpy`, which maps an array of errors to
            their losses. It must be finite, and must not fall as the error grows. Its other
            arguments need defaults, and become the method's options. Numbers reach it as traced
            floats, so a new value never compiles again.
        per: "sample" takes the Frobenius norm of each sample's error, and "row" that of each row of
            an image, which suits occlusions.
        takes: "images" fits a 2-D basis to a stack (n, h, w), and "vectors" flattens it first.
            Either way, a table (n, m) is taken as images of one row.
        name: What warnings and estimators call the method; by default the loss's own name.

    Returns:
        A method `f(data, k, **options, tolerance=1e-5, max_iterations=200)`. In its model,
        `info.weights` holds each sample's share of the weights, and `info.objective` the sum above.

    Example:
        >>> import jax.numpy as jnp
        >>> import rjax
        >>> cauchy = rjax.from_loss(lambda error, scale=1.0: jnp.log1p((error / scale) ** 2))
        >>> cauchy(rjax.datasets.views(4, 5, 16).data, 3, scale=2.0).basis.shape
        (16, 3)
    """
    return LossMethod(loss, per, takes, name)


class LossMethod:
    """What `from_loss` returns. Unlike a closure, it can be pickled wherever its loss can."""

    def __init__(self, loss: Loss, per: Per, takes: Takes, name: str | None) -> None:
        checks.choice(per, "per", ("sample", "row"))
        checks.choice(takes, "takes", ("images", "vectors"))
        self.loss, self.per, self.takes = loss, per, takes
        self.defaults = _options_of(loss) | _STOPPING
        own_name = getattr(loss, "__name__", "")
        self.__name__ = name or (own_name if own_name.isidentifier() else "loss_method")
        self.__doc__ = f"Minimise a loss of each {per}'s error: see `rjax.from_loss`."
        parameter = inspect.Parameter
        self.__signature__ = inspect.Signature(
            [parameter(given, parameter.POSITIONAL_OR_KEYWORD) for given in ("data", "k")]
            + [parameter(n, parameter.KEYWORD_ONLY, default=v) for n, v in self.defaults.items()]
        )
        self._declared = method(takes=takes)(partial(self._fit))
        self._declared.__name__ = self.__name__  # type: ignore[attr-defined]
        self.traits = traits(self._declared)

    def __call__(self, data: ArrayLike, k: int, **options: object) -> ImageModel | VectorModel:
        """Fit `k` components."""
        if unknown := [name for name in options if name not in self.defaults]:
            known = ", ".join(self.defaults)
            raise TypeError(f"{self.__name__} has no option {unknown[0]!r}, only {known}")
        with one_warning(self.__name__):  # so that a warning names the caller's line
            return self._declared(data, k, self.defaults | options)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return LossMethod, (self.loss, self.per, self.takes, self.__name__)

    def __deepcopy__(self, _: dict[int, object]) -> "LossMethod":
        return self  # as for a function

    def __repr__(self) -> str:
        return f"{self.__name__}{self.__signature__}"

    def _fit(self, data: ArrayLike, k: int, options: dict[str, Any]) -> ImageModel | VectorModel:
        flat = self.takes == "vectors" or np.ndim(data) == 2
        samples = checks.vectors(data, k) if flat else checks.images(data, k)
        tolerance, max_iterations = (options.pop(name) for name in _STOPPING)
        continuous = {
            name: checks.number(value, name, samples.dtype, least=-np.inf, shape=np.shape(value))
            for name, value in options.items()
            if is_continuous(value)
        }
        choices = tuple(item for item in options.items() if item[0] not in continuous)
        return minimise(
            self.loss, self.per, samples, k, continuous, tolerance, max_iterations, choices
        )


def is_continuous(option: object) -> bool:
    """Whether an option's value is a number or an array of them, and so can be traced."""
    numeric = isinstance(option, numbers.Real | np.ndarray | jax.Array | list)
    return numeric and not isinstance(option, bool)


def minimise(
    loss: Loss,
    per: Per,
    samples: Array,
    k: int,
    options: dict[str, Array],
    tolerance: ArrayLike,
    max_iterations: int,
    choices: tuple[tuple[str, Hashable], ...] = (),
) -> Any:
    """Fit checked samples. The loss takes the continuous `options` and the static `choices`."""
    model = fit(
        samples,
        options,
        padded(k, samples),
        checks.stopping(tolerance, max_iterations, samples),
        scheme=scheme,
        max_iterations=max_iterations,
        loss=loss,
        per=per,
        choices=choices,
    )
    require_valid(model, partial(loss, **options, **dict(choices)))
    if samples.ndim == 2:
        warn_of_collapse(model.info, k, "use a gentler loss")
    return model


def scheme(
    samples: Array,
    options: dict[str, Array],
    *,
    loss: Loss,
    per: Per,
    choices: tuple[tuple[str, Hashable], ...] = (),
) -> Scheme:
    """The robust start, and the rule that the loss gives."""
    ndim = samples.ndim - 1 if per == "row" else 1
    data = _about_the_median(samples, ndim)
    start, _ = closeness(safe_sqrt(squared_norms(data.deviations, ndim)))

    def rule(squared_errors: Array, first_median: Array) -> tuple[Array, Array]:
        errors = jnp.sqrt(squared_errors.ravel() / first_median + _LEAST_ERROR**2)
        losses, weights = _evaluate(partial(loss, **options, **dict(choices)), errors)
        total, largest = losses.sum(), weights.max()
        valid = (largest > 0) & (largest < jnp.inf) & ~_falls(weights, largest).any()
        weights = jnp.maximum(weights, 0).reshape(squared_errors.shape)
        return weights, jnp.where(valid & jnp.isfinite(total), total, jnp.nan)

    return Scheme(data, 1.0, start**4, rule, lambda errors: typical(errors.ravel()))


def _about_the_median(samples: Array, ndim: int) -> Centred:
    """Centre, and clip any sentinel such as 1e38, beside which other squares would underflow."""
    middle = median_sample(samples)
    sizes = abs(samples - middle[None]).sum(tuple(range(ndim, samples.ndim)))
    ratio = float(jnp.finfo(samples.dtype).max) ** _FARTHEST
    reach = jax.lax.stop_gradient(ratio * typical(sizes.ravel()))
    clipped = jnp.clip(samples, middle[None] - reach, middle[None] + reach)
    return centre(clipped, about=jnp.where(all_finite(samples), middle, jnp.nan))


def require_valid(model: Any, loss: Callable[[Array], ArrayLike]) -> None:
    """Outside tracing, say what is wrong with a loss whose fit was not finite."""
    if checks.is_traced(model.info) or model.info.finite:
        return
    errors = _PROBED_ERRORS.astype(model.mean.dtype)
    losses, weights = _evaluate(loss, jnp.asarray(errors))
    broken = ~(jnp.isfinite(losses) & jnp.isfinite(weights))
    faulty = broken | _falls(weights, jnp.max(weights, where=~broken, initial=0))
    if not faulty.any():
        raise InputError(
            "the loss is flat or not finite at this data's errors, so it gives no weights. "
            "Errors are in units of their median, so any cap or scale should be about 1 or more"
        )
    at = faulty.argmax()
    if broken[at]:
        raise InputError(f"the loss or its slope is not finite at an error of {errors[at]:.3g}")
    raise InputError(
        f"the loss falls as the error grows past {errors[at]:.3g}, which gives negative weights"
    )


def _evaluate(loss: Callable[[Array], ArrayLike], errors: Array) -> tuple[Array, Array]:
    """ρ(e), and ∂ρ/∂(e²)."""
    try:
        losses, pull_back = jax.vjp(lambda e: jnp.asarray(loss(e), e.dtype), errors)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise InputError(
            "the loss must be written with jax.numpy, with jnp.where and jnp.minimum in place of "
            "if and min"
        ) from error
    if losses.shape != errors.shape:
        raise InputError(f"the loss must give a value for each error, not shape {losses.shape}")
    return losses, pull_back(jnp.ones_like(losses))[0] / (2 * errors)


def _falls(weights: Array, largest: Array) -> Array:
    return weights < -(epsilon(weights) ** 0.75) * largest  # by more than rounding


def _options_of(loss: Loss) -> dict[str, object]:
    if not callable(loss):
        raise InputError(f"loss must be a function of the error, not {loss!r}")
    parameters = list(inspect.signature(loss).parameters.values())
    if not parameters:
        raise InputError("the loss must take the error as its first argument")
    named = [p for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    for option in named:
        if option.name in ("data", "k", *_STOPPING):
            raise InputError(f"every method has a {option.name!r}: give the loss's another name")
        if option.default is option.empty:
            raise InputError(f"the loss's option {option.name!r} needs a default")
    return {option.name: option.default for option in named}
