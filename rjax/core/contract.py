"""What every method promises: its traits, a finite report, and a warning when it fails."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from rjax.core.checks import is_traced
from rjax.core.jit import Function, memberwise
from rjax.core.threads import sparing_threads


class ConvergenceWarning(UserWarning):
    """A fit ended without a result that can be trusted."""


class Traits(NamedTuple):
    """What sweeps, estimators and the command line need to know about a method."""

    nested: bool = False
    traceable: bool = False
    takes: Literal["images", "vectors"] = "images"


def method(
    *,
    nested: bool = False,
    traceable: bool = True,
    takes: Literal["images", "vectors"] = "images",
) -> Callable[[Function], Function]:
    """Declare `f(data, k, **options)` a method. Outside tracing it warns if it does not converge.

    Args:
        nested: Its first components are its fit for a smaller k, so a sweep fits it once.
        traceable: It works under `jit` and `vmap`. Say False for one written in NumPy.
        takes: "images" for stacks (n, h, w), or "vectors" if it flattens its samples.
    """

    def declare(function: Function) -> Function:
        @functools.wraps(function)
        def fit(*args: Any, **options: Any) -> Any:
            model = function(*args, **options)
            info = model.info
            if info is not None and not is_traced(info) and not np.all(np.asarray(info.converged)):
                failed = info.finite is not None and not np.all(np.asarray(info.finite))
                cause = "met NaN or infinity" if failed else "needs a larger max_iterations"
                warn(f"{function.__name__} did not converge: it {cause}")
            return model

        fit.traits = Traits(nested, traceable, takes)  # type: ignore[attr-defined]
        return cast(Function, fit)

    return declare


def warn(message: str) -> None:
    """Warn the caller of a method."""
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def traits(function: Callable[..., Any]) -> Traits:
    """A method's traits. An undeclared function is neither nested nor traceable."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "traits", Traits())


def forwards_options(
    recipient: Callable[..., Any], *, but: str = ""
) -> Callable[[Function], Function]:
    """Show, in a function's signature, the options that its `**` argument hands to `recipient`."""

    def widen(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        theirs = inspect.signature(recipient).parameters
        handed = [
            theirs[name].replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name in option_defaults(recipient)
            if name != but
        ]
        function.__signature__ = signature.replace(parameters=own + handed)  # type: ignore[attr-defined]
        return function

    return widen


def option_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """A method's options, with their defaults."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def fitter(function: Function) -> Function:
    """Compile a function that returns a model, and record in its info whether it is finite."""

    @functools.wraps(function)
    def fit(*arrays: Any, **options: Any) -> Any:
        model = function(*arrays, **options)
        parts = jax.tree.leaves(replace(model, info=None))
        finite = jnp.stack([jnp.isfinite(part).all() for part in parts]).all()
        finite &= ~jnp.isnan(model.info.objective).any()
        info = replace(model.info, finite=finite, converged=model.info.converged & finite)
        return replace(model, info=info)

    return cast(Function, sparing_threads(memberwise(fit)))
