"""A scikit-learn transformer for every method, all from one adapter.

Each takes its method's options, and `n_components` for k. Input is a stack (n, h, w) or flat rows,
which a 2-D method folds to `image_shape`, or else takes as images of one row. Output is flat.
"""

from __future__ import annotations

import functools
import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, field, make_dataclass, replace
from typing import Any, ClassVar, Self, SupportsIndex

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from rjax import stream
from rjax.core import checks, contract, projection
from rjax.core.errors import InputError
from rjax.core.models import KernelModel, Model, TwoSidedModel
from rjax.core.precision import precision_of
from rjax.diagnostics import explained_variance
from rjax.methods import METHODS
from rjax.methods.two_sided import two_sided

__all__ = [
    "G2DPCA",
    "GC2DPCA",
    "JSPCA",
    "KPCA",
    "L2P2DPCA",
    "OMF2DPCA",
    "OMRPCA",
    "PCA",
    "PCA2D",
    "PCA2DL1",
    "PCAL1",
    "ROBPCA",
    "RWKPCA",
    "SPCA",
    "SPLOMSPCA",
    "TL12DPCA",
    "WPCA",
    "Angle2DPCA",
    "Capped2DPCA",
    "CappedBilateral2DPCA",
    "FNorm2DPCA",
    "JointNorm2DPCA",
    "Nuclear2DPCA",
    "PCA2DL1NonGreedy",
    "PCAL1NonGreedy",
    "TwoSided",
    "WeightedKPCA",
    "estimator",
]

Method = Callable[..., Model]

_FLOATS = [np.float64, np.float32]
_DEFAULT_COMPONENTS = 10
_FIT_ONLY = ("weights", "extend", "mean")  # options that depend on the data, so are no parameters


class ConvergenceWarning(contract.ConvergenceWarning, exceptions.ConvergenceWarning):
    """What an estimator warns with. A filter for either rjax's or scikit-learn's catches it."""


@contextmanager
def _fitting(samples: np.ndarray) -> Iterator[None]:
    """Fit in the samples' precision, and warn in scikit-learn's way."""
    token = contract.warning_category.set(ConvergenceWarning)
    try:
        with precision_of(samples.dtype):
            yield
    finally:
        contract.warning_category.reset(token)


def _refuse_masked(X: ArrayLike) -> None:
    """scikit-learn's own validation would drop the mask, and use the values under it."""
    parts = X if isinstance(X, list | tuple) else [X]
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
        raise InputError("X has masked values: fill its gaps first, with rjax.repair or an imputer")


class Adapter(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What all the estimators do.

    Attributes:
        model_: The fitted model, as NumPy arrays.
        sample_shape_: The shape of one sample in `fit`.
        explained_variance_: The variance of the training samples along each component. Kernel
            methods have none.
        explained_variance_ratio_: The same as a share of their total variance.
    """

    method: ClassVar[Method]
    _own_parameters: ClassVar[tuple[str, ...]]  # those that are not the method's options
    n_components: int | tuple[int, int] | None
    model_: Model

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the method. Float64 input is worked on in float64, where the device has it."""
        return self._fit(X, None)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The features, flattened to one row per sample."""
        check_is_fitted(self)
        samples = self._samples(X, reset=False)
        with precision_of(samples.dtype):
            features = projection.transform(self.model_, samples)
        return np.array(features, samples.dtype).reshape(len(samples), -1)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The samples that features stand for, shaped as in `fit`."""
        check_is_fitted(self)
        _refuse_masked(X)
        features = check_array(X, dtype=_FLOATS)
        if features.shape[1] != self._n_features_out:
            raise InputError(f"X has {features.shape[1]} features, not {self._n_features_out}")
        shape = projection.feature_shape(self.model_)
        with precision_of(features.dtype):
            restored = projection.inverse_transform(self.model_, features.reshape(-1, *shape))
        return np.array(restored, features.dtype).reshape(-1, *self.sample_shape_)

    @property
    def components_(self) -> np.ndarray:
        """The basis, a component in each row. Those of a two-sided model are flattened images."""
        if isinstance(model := self.model_, TwoSidedModel):
            return np.kron(model.left.basis, model.right.basis).T
        return np.asarray(model.basis).T

    @property
    def n_components_(self) -> int:
        """The number of rows of `components_`."""
        if isinstance(model := self.model_, TwoSidedModel):
            return self._n_features_out
        return model.basis.shape[1]

    @property
    def mean_(self) -> np.ndarray | None:
        """The fitted mean. A precomputed kernel has none."""
        return None if self.model_.mean is None else np.asarray(self.model_.mean)

    @property
    def n_iter_(self) -> int:
        """The most steps that any component took; 1 for a closed form."""
        info = self.model_.info
        return 1 if info is None else max(1, int(np.max(info.iterations)))

    def _fit(self, X: ArrayLike, weights: ArrayLike | None) -> Self:
        samples = self._samples(X, reset=True)
        weighting = {} if weights is None else {"weights": np.asanyarray(weights)}
        with _fitting(samples):
            model = self._call(samples, self._k(samples), self._options() | weighting)
            self.model_ = jax.tree.map(np.array, model)
            if not isinstance(model, KernelModel):
                self._keep_variance(*explained_variance(model, samples, **weighting))
        return self

    def _keep_variance(self, variance: ArrayLike, ratio: ArrayLike) -> None:
        self.explained_variance_ = np.array(variance).ravel()
        self.explained_variance_ratio_ = np.array(ratio).ravel()

    def _call(self, samples: np.ndarray, k: Any, options: dict[str, Any]) -> Model:
        return type(self).method(samples, k, **options)

    def _options(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False).items()
        return {name: value for name, value in parameters if name not in self._own_parameters}

    def _k(self, samples: np.ndarray) -> Any:
        room = len(samples) if hasattr(self, "kernel") else samples.shape[-1]
        return min(_DEFAULT_COMPONENTS, room) if self.n_components is None else self.n_components

    def _samples(self, X: Any, reset: bool) -> np.ndarray:
        """`X` checked against the fit, as the rows or the images that the method takes."""
        _refuse_masked(X)
        given = X if hasattr(X, "shape") else np.asarray(X)
        shape = tuple(given.shape[1:])
        flat = np.reshape(given, (len(given), math.prod(shape))) if len(shape) > 1 else X
        if type(flat) is np.ndarray and flat.dtype.kind in "ui" and flat.itemsize <= 2:
            flat = flat.astype(np.float32)  # pixels, which float32 holds exactly
        rows = validate_data(self, flat, reset=reset, dtype=_FLOATS, ensure_all_finite=False)
        if reset:
            self.sample_shape_ = shape
        elif len(shape) > 1 and len(self.sample_shape_) > 1 and shape != self.sample_shape_:
            raise InputError(f"X has samples of shape {shape}, not {self.sample_shape_} as in fit")
        if not hasattr(self, "image_shape"):
            return rows
        fitted = self.sample_shape_ if len(self.sample_shape_) > 1 else (1, *self.sample_shape_)
        image_shape = fitted if self.image_shape is None else tuple(self.image_shape)
        if math.prod(image_shape) != rows.shape[1] or (len(shape) > 1 and shape != image_shape):
            raise InputError(f"image_shape={image_shape} does not suit samples of shape {shape}")
        return rows.reshape(-1, *image_shape)

    @property
    def _n_features_out(self) -> int:
        return math.prod(projection.feature_shape(self.model_))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.three_d_array = True
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        return tags


class _Weighted(Adapter):
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the method. A weight of 2 counts a sample twice."""
        return self._fit(X, sample_weight)


class _Streaming(_Weighted):
    """GC2DPCA also takes `s="auto"`, which sets `s_`, and can be fitted batch by batch."""

    _REFITTED = ("model_", "explained_variance_", "explained_variance_ratio_")
    s: Any
    capacity: int
    half_life: float | None

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Take in one more batch of a stream. The refit waits until the model is used.

        Every parameter but `capacity` and `image_shape` may change between batches.
        """
        first = "stream_" not in vars(self)
        if isinstance(self.s, str):
            raise InputError(f"partial_fit needs a number for s, not {self.s!r}")
        if first and "model_" in vars(self):
            raise InputError("partial_fit cannot go on from fit, which keeps no rows: use a clone")
        if not first and self.capacity != (capacity := len(self.stream_.rows)):
            raise InputError("the capacity of a stream cannot change", capacity=capacity)
        samples = self._samples(X, reset=first)
        dtype = samples.dtype if first else self.stream_.mean.dtype
        with precision_of(dtype):
            k = self._k(samples)
            start = functools.partial(
                stream.init, samples.shape[1:], k, self.s, half_life=self.half_life, dtype=dtype
            )
            if first:
                state = start(capacity=self.capacity)
            else:
                settings = start(capacity=k)
                state = replace(self.stream_, s=settings.s, decay=settings.decay)
            self.stream_: stream.StreamState = jax.device_get(stream.update(state, samples))
        self.s_ = self.s
        self._stream_options = {n: v for n, v in self._options().items() if n != "s"}
        for name in self._REFITTED:
            self.__dict__.pop(name, None)
        return self

    def __getattr__(self, name: str) -> Any:
        if name in self._REFITTED and "stream_" in vars(self):
            self._refit()
            return vars(self)[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _refit(self) -> None:
        state = self.stream_
        defaults = contract.option_defaults(type(self).method)
        given = vars(self).get("_stream_options", {})
        options = {name: value for name, value in given.items() if value is not defaults[name]}
        with _fitting(np.asarray(state.mean)):
            model = jax.tree.map(np.array, stream.model(state, **options))
            rows, weights = map(np.asarray, stream.sample(state))
        # An image's variance along a component is the sum of its centred rows' squares there.
        images = float(state.mass)
        weights = weights * (len(state.mean) * images / max(images - 1, 1) / weights.sum())
        variance = weights @ (rows[:, 0] @ model.basis) ** 2
        total = weights @ np.sum(rows[:, 0] ** 2, 1)
        self.model_ = model
        self._keep_variance(variance, variance / (total or 1))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self) or "stream_" in vars(self)

    def _call(self, samples: np.ndarray, k: Any, options: dict[str, Any]) -> Model:
        self.__dict__.pop("stream_", None)
        self.s_ = self.s
        if isinstance(self.s, str) and self.s == "auto":
            from rjax.explorer.search import explore_s

            counted = samples[options["weights"] > 0] if "weights" in options else samples
            self.s_ = float(explore_s(counted, k).s)
        return super()._call(samples, k, options | {"s": self.s_})


class _Bilateral(Adapter):
    """A method on rows and on columns. `n_components` is a pair, or one count for both."""

    def _k(self, samples: np.ndarray) -> Any:
        if self.n_components is None:
            return tuple(min(_DEFAULT_COMPONENTS, side) for side in samples.shape[1:])
        return self.n_components if np.ndim(self.n_components) else (self.n_components,) * 2


class _TwoSided(_Bilateral):
    """Any 2-D method `base`, or its name, with its `options`."""

    base: str | Method
    options: dict[str, object] | None

    def _call(self, samples: np.ndarray, k: Any, options: dict[str, Any]) -> Model:
        base = self.base
        method: Any = base if callable(base) else METHODS[checks.choice(base, "base", METHODS)]
        return two_sided(method, samples, k, **(self.options or {}))


def _options_of(method: Method) -> dict[str, object]:
    """The parameters after the data and k, with their defaults: MISSING where there is none."""
    parameters = list(inspect.signature(method).parameters.values())[2:]
    return {
        p.name: MISSING if p.default is p.empty else p.default
        for p in parameters
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


_PARAMETERS = {
    "n_components": "The method's k. By default 10, or as many as fit.",
    "image_shape": "The (h, w) that flat rows fold to. Without it they are images of one row.",
    "capacity": "How many rows `partial_fit` keeps.",
    "half_life": "In `partial_fit`, an image counts half after this many more.",
    "base": "The 2-D method to apply to rows and to columns, or its name.",
    "options": "A dictionary of its options.",
}
_DOCSTRING = """`{method}` as a scikit-learn transformer.

Args:
{parameters}

Example:
    >>> import rjax
    >>> images = rjax.datasets.views(4, 5, 16).data
    >>> len(rjax.sklearn.{name}(3).fit_transform(images))
    20
"""


def _docstring(name: str, method: Method, parameters: Iterable[str]) -> str | None:
    if name not in __all__:
        return inspect.getdoc(method)
    function = f"rjax.{method.__name__}"
    entries = (f"    {n}: {_PARAMETERS.get(n, f'As in `{function}`.')}" for n in parameters)
    return _DOCSTRING.format(name=name, method=function, parameters="\n".join(entries))


def _define(
    name: str, method: Method, parent: type[Adapter] | None = None, **own: object
) -> type[Adapter]:
    """A class whose parameters are `n_components`, the method's options, and its `own`."""
    options = {} if method is two_sided else _options_of(method)
    parent = parent or (_Weighted if "weights" in options else Adapter)
    own = {"n_components": None} | own
    if contract.traits(method).takes == "images":
        own["image_shape"] = None
    options = {name: value for name, value in options.items() if name not in _FIT_ONLY}
    if taken := [n for n in options if n in own or n == "method" or hasattr(parent, n)]:
        raise InputError(f"an estimator has its own use for the name {taken[0]}: rename the option")
    parameters = {"n_components": None} | options | own
    fields = [
        (name, object, field(default=default, kw_only=name != "n_components"))
        for name, default in parameters.items()
    ]
    namespace = {
        "method": staticmethod(method),
        "_own_parameters": tuple(own),
        "__doc__": _docstring(name, method, parameters),
    }
    defined = make_dataclass(
        name, fields, bases=(parent,), namespace=namespace, repr=False, eq=False
    )
    defined.__module__ = __name__
    return defined


GC2DPCA = _define("GC2DPCA", METHODS["gc2dpca"], _Streaming, capacity=10_000, half_life=None)
PCA2D = _define("PCA2D", METHODS["pca2d"])
PCA2DL1 = _define("PCA2DL1", METHODS["pca2d_l1"])
PCA2DL1NonGreedy = _define("PCA2DL1NonGreedy", METHODS["pca2d_l1_nongreedy"])
Angle2DPCA = _define("Angle2DPCA", METHODS["angle_2dpca"])
FNorm2DPCA = _define("FNorm2DPCA", METHODS["fnorm_2dpca"])
OMF2DPCA = _define("OMF2DPCA", METHODS["omf_2dpca"])
G2DPCA = _define("G2DPCA", METHODS["g2dpca"])
JointNorm2DPCA = _define("JointNorm2DPCA", METHODS["joint_norm_2dpca"])
TL12DPCA = _define("TL12DPCA", METHODS["tl1_2dpca"])
L2P2DPCA = _define("L2P2DPCA", METHODS["l2p_2dpca"])
Capped2DPCA = _define("Capped2DPCA", METHODS["capped_2dpca"])
CappedBilateral2DPCA = _define(
    "CappedBilateral2DPCA", METHODS["capped_bilateral_2dpca"], _Bilateral
)
Nuclear2DPCA = _define("Nuclear2DPCA", METHODS["nuclear_2dpca"])
PCA = _define("PCA", METHODS["pca"])
ROBPCA = _define("ROBPCA", METHODS["robpca"])
PCAL1 = _define("PCAL1", METHODS["pca_l1"])
PCAL1NonGreedy = _define("PCAL1NonGreedy", METHODS["pca_l1_nongreedy"])
SPCA = _define("SPCA", METHODS["spca"])
OMRPCA = _define("OMRPCA", METHODS["omrpca"])
JSPCA = _define("JSPCA", METHODS["jspca"])
SPLOMSPCA = _define("SPLOMSPCA", METHODS["spl_omspca"])
WPCA = _define("WPCA", METHODS["wpca"])
KPCA = _define("KPCA", METHODS["kpca"])
WeightedKPCA = _define("WeightedKPCA", METHODS["weighted_kpca"])
RWKPCA = _define("RWKPCA", METHODS["rwkpca"])
TwoSided = _define("TwoSided", two_sided, _TwoSided, base="gc2dpca", options=None)

# By the name of the method.
ESTIMATORS: dict[str, type[Adapter]] = {
    vars(value)["method"].__name__: value
    for value in list(globals().values())
    if isinstance(value, type) and "method" in vars(value)
}

_BY_METHOD = {defined.method: defined for defined in ESTIMATORS.values()}


def estimator(method: Method) -> type[Adapter]:
    """The scikit-learn estimator class of any method, your own included.

    Args:
        method: A function `f(data, k, **options)` that returns a model, such as one from
            `rjax.from_loss` or one declared with `rjax.method`.

    Returns:
        A class whose parameters are `n_components` and the method's options. The same method always
        gives the same class. Its instances can be cloned, and pickled if the method can.

    Example:
        >>> import jax.numpy as jnp
        >>> import rjax
        >>> cauchy = rjax.from_loss(lambda error, scale=1.0: jnp.log1p((error / scale) ** 2))
        >>> Cauchy = rjax.sklearn.estimator(cauchy)
        >>> Cauchy(3, scale=2.0).fit_transform(rjax.datasets.views(4, 5, 16).data).shape
        (20, 48)
    """
    if not callable(method) or isinstance(method, type):
        raise InputError(f"method must be a function such as rjax.pca, not {method!r}")
    if method not in _BY_METHOD:
        function = method.func if isinstance(method, functools.partial) else method
        words = re.findall(r"[^\W_]+", getattr(function, "__name__", type(function).__name__))
        defined = _define("".join(map(str.capitalize, words)) or "Estimator", method)
        defined.__reduce_ex__ = _by_way_of_the_method  # type: ignore[method-assign, assignment]
        _BY_METHOD[method] = defined
    return _BY_METHOD[method]


def _by_way_of_the_method(self: Adapter, protocol: SupportsIndex) -> str | tuple[object, ...]:
    """Pickle an instance whose class has no name to be imported by."""
    if "method" not in vars(type(self)):  # a subclass, which has one
        return object.__reduce_ex__(self, protocol)
    return _blank, (type(self).method,), self.__getstate__()


def _blank(method: Method) -> Adapter:
    return object.__new__(estimator(method))
