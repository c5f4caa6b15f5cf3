"""A scikit-learn transformer for every method, all from one adapter.

Each takes its method's options, and `n_components` for k. Input is a stack (n, h, w) or flat rows,
which a 2-D method folds to `image_shape`, or else takes as images of one row. Output is flat.
"""

import inspect
from collections.abc import Callable
from dataclasses import field, make_dataclass
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from rjax import stream
from rjax.core import checks, projection
from rjax.core.contract import option_defaults, traits
from rjax.core.errors import InputError
from rjax.core.models import Model
from rjax.methods import METHODS
from rjax.methods.two_sided import two_sided

_FLOATS = [np.float64, np.float32]
_FIT_ONLY = ("weights", "extend", "mean")


class Adapter(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What all the estimators do. After `fit`, `model_` holds the model as NumPy arrays."""

    method: ClassVar[Callable[..., Model]]
    n_components: Any
    model_: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the method. Float64 input is worked on in float64."""
        return self._fit(X, None)

    def transform(self, X: Any) -> np.ndarray:
        """The features, flattened to one row per sample."""
        check_is_fitted(self)
        samples = self._samples(X, reset=False)
        with self._precision(samples):
            features = projection.transform(self.model_, samples)
        return np.array(features, samples.dtype).reshape(len(samples), -1)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The samples that features stand for, shaped as in `fit`."""
        check_is_fitted(self)
        features = check_array(X, dtype=_FLOATS)
        if features.shape[1] != self._n_features_out:
            raise InputError(f"X has {features.shape[1]} features, not {self._n_features_out}")
        with self._precision(features):
            restored = projection.inverse_transform(
                self.model_, features.reshape(-1, *self._feature_shape)
            )
        return np.array(restored, features.dtype).reshape(-1, *self.sample_shape_)

    @property
    def components_(self) -> np.ndarray:
        """The basis, a component in each row."""
        return self.model_.basis.T

    @property
    def mean_(self) -> np.ndarray:
        """The fitted mean."""
        return self.model_.mean

    @property
    def n_iter_(self) -> int:
        """The most steps that any component took; 1 for a closed form."""
        return max(1, int(self.model_.info.iterations.max()))

    def _fit(self, X: Any, weights: Any) -> Self:
        samples = self._samples(X, reset=True)
        options = self._options() | ({} if weights is None else {"weights": np.asarray(weights)})
        with self._precision(samples):
            self.model_ = jax.tree.map(np.array, self._call(samples, self._k(samples), options))
        return self

    def _call(self, samples: np.ndarray, k: Any, options: dict[str, Any]) -> Model:
        return type(self).method(samples, k, **options)

    def _options(self) -> dict[str, Any]:
        own = ("n_components", "image_shape", "capacity", "half_life")
        return {name: value for name, value in self.get_params().items() if name not in own}

    def _k(self, samples: np.ndarray) -> Any:
        room = len(samples) if hasattr(self, "kernel") else samples.shape[-1]
        return min(10, room) if self.n_components is None else self.n_components

    def _samples(self, X: Any, reset: bool) -> np.ndarray:
        given = X if hasattr(X, "shape") else np.asarray(X)
        shape = tuple(given.shape[1:])
        flat = np.reshape(given, (len(given), np.prod(shape))) if len(shape) > 1 else X
        if type(flat) is np.ndarray and flat.dtype.kind in "ui" and flat.itemsize <= 2:
            flat = flat.astype(np.float32)  # pixels, which float32 holds exactly
        rows = validate_data(self, flat, reset=reset, dtype=_FLOATS, ensure_all_finite=False)
        if reset:
            self.sample_shape_ = shape
        elif len(shape) > 1 and len(self.sample_shape_) > 1 and shape != self.sample_shape_:
            raise InputError(f"X has samples of shape {shape}, not {self.sample_shape_} as in fit")
        if not hasattr(self, "image_shape"):
            return rows
        image_shape = (
            self.image_shape or (1, *self.sample_shape_)[-max(2, len(self.sample_shape_)) :]
        )
        if np.prod(image_shape) != rows.shape[1] or (
            len(shape) > 1 and shape != tuple(image_shape)
        ):
            raise InputError(f"image_shape={image_shape} does not suit samples of shape {shape}")
        return rows.reshape(-1, *image_shape)

    @staticmethod
    def _precision(samples: np.ndarray) -> Any:
        return jax.enable_x64(samples.dtype == np.float64)

    @property
    def _feature_shape(self) -> tuple[int, ...]:
        return projection.feature_shape(self.model_)

    @property
    def _n_features_out(self) -> int:
        return int(np.prod(self._feature_shape))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.three_d_array = True
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        return tags


class _Weighted(Adapter):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the method. Float64 input is worked on in float64."""
        return self._fit(X, sample_weight)


class _Cosine(_Weighted):
    """GC2DPCA also takes `s="auto"`, which sets `s_`, and can be fitted batch by batch."""

    s: Any
    capacity: int
    half_life: float | None

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in one more batch of a stream. The refit waits until the model is used."""
        first = "stream_" not in vars(self)
        if isinstance(self.s, str) or (first and "model_" in vars(self)):
            raise InputError("partial_fit needs a number for s, and cannot go on from fit")
        samples = self._samples(X, reset=first)
        with self._precision(samples if first else self.stream_.mean):
            if first:
                options: dict[str, Any] = {
                    "capacity": self.capacity,
                    "half_life": self.half_life,
                    "dtype": samples.dtype,
                }
                state = stream.init(samples.shape[1:], self._k(samples), self.s, **options)
            self.stream_: Any = jax.device_get(
                stream.update(state if first else self.stream_, samples)
            )
        self.s_ = self.s
        self.__dict__.pop("model_", None)
        return self

    def __getattr__(self, name: str) -> Any:
        if name != "model_" or "stream_" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        with self._precision(self.stream_.mean):
            self.model_ = jax.tree.map(np.array, stream.model(self.stream_))
        return self.model_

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
    """Any 2-D method on rows and on columns. `n_components` is a pair, or one count for both."""

    def _k(self, samples: np.ndarray) -> Any:
        if self.n_components is None:
            return tuple(min(10, side) for side in samples.shape[1:])
        return self.n_components if np.ndim(self.n_components) else (self.n_components,) * 2

    def _call(self, samples: np.ndarray, k: Any, options: dict[str, Any]) -> Model:
        name = checks.choice(options["base"], "base", METHODS)
        return two_sided(METHODS[name], samples, k, **(options["options"] or {}))


def _estimator(name: str, method: Any, parent: type[Adapter] | None = None, **own: Any) -> Any:
    defaults = {} if method is two_sided else option_defaults(method)
    parent = parent or (_Weighted if "weights" in defaults else Adapter)
    own |= {"image_shape": None} if traits(method).takes == "images" else {}
    parameters = (
        {"n_components": None} | {n: v for n, v in defaults.items() if n not in _FIT_ONLY} | own
    )
    fields = [
        (n, Any, field(default=v, kw_only=n != "n_components")) for n, v in parameters.items()
    ]
    namespace = {"method": staticmethod(method), "__doc__": inspect.getdoc(method)}
    estimator = make_dataclass(
        name, fields, bases=(parent,), namespace=namespace, repr=False, eq=False
    )
    estimator.__module__ = __name__
    return estimator


GC2DPCA = _estimator("GC2DPCA", METHODS["gc2dpca"], _Cosine, capacity=10_000, half_life=None)
PCA2D = _estimator("PCA2D", METHODS["pca2d"])
PCA2DL1 = _estimator("PCA2DL1", METHODS["pca2d_l1"])
PCA2DL1NonGreedy = _estimator("PCA2DL1NonGreedy", METHODS["pca2d_l1_nongreedy"])
Angle2DPCA = _estimator("Angle2DPCA", METHODS["angle_2dpca"])
FNorm2DPCA = _estimator("FNorm2DPCA", METHODS["fnorm_2dpca"])
OMF2DPCA = _estimator("OMF2DPCA", METHODS["omf_2dpca"])
G2DPCA = _estimator("G2DPCA", METHODS["g2dpca"])
PCA = _estimator("PCA", METHODS["pca"])
PCAL1 = _estimator("PCAL1", METHODS["pca_l1"])
PCAL1NonGreedy = _estimator("PCAL1NonGreedy", METHODS["pca_l1_nongreedy"])
SPCA = _estimator("SPCA", METHODS["spca"])
OMRPCA = _estimator("OMRPCA", METHODS["omrpca"])
JSPCA = _estimator("JSPCA", METHODS["jspca"])
SPLOMSPCA = _estimator("SPLOMSPCA", METHODS["spl_omspca"])
WPCA = _estimator("WPCA", METHODS["wpca"])
KPCA = _estimator("KPCA", METHODS["kpca"])
WeightedKPCA = _estimator("WeightedKPCA", METHODS["weighted_kpca"])
RWKPCA = _estimator("RWKPCA", METHODS["rwkpca"])
TwoSided = _estimator("TwoSided", two_sided, _Bilateral, base="gc2dpca", options=None)

# By the name of the method.
ESTIMATORS: dict[str, type[Adapter]] = {
    vars(value)["method"].__name__: value
    for value in list(globals().values())
    if isinstance(value, type) and "method" in vars(value)
}
