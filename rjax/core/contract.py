"""What every method promises: its traits, one compiled fit, and one warning when it fails."""

import functools
import inspect
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from rjax.core.batching import sequential_vmap, sparse_jvp
from rjax.core.checks import column_titles, is_traced
from rjax.core.components import Components
from rjax.core.host import shareable
from rjax.core.jit import Function, is_eager, program
from rjax.core.numerics import all_finite
from rjax.core.threads import blas_thread_limit

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ConvergenceWarning(UserWarning):
    """A fit ended without a result that can be trusted.

    Example:
        >>> import warnings
        >>> import rjax
        >>> with warnings.catch_warnings(action="ignore", category=rjax.ConvergenceWarning):
        ...     model = rjax.gc2dpca(rjax.datasets.views(4, 5, 16).data, 3, max_iterations=1)
        >>> bool(model.info.converged)
        False
    """


warning_category: ContextVar[type[Warning]] = ContextVar("category", default=ConvergenceWarning)
_failures: ContextVar[list[str] | None] = ContextVar("failures", default=None)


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
    """Declare a function `f(data, k, **options)` that returns a model to be a method.

    Sweeps, estimators and `truncate` go by what is declared here. Outside tracing, the method warns
    if its `info` says that it did not converge. To get a method from a loss, see `from_loss`.

    Args:
        nested: Its first components are its fit for a smaller k, so a sweep fits it once.
        traceable: It works under `jit` and `vmap`. Say False for one written in NumPy.
        takes: "images" for stacks (n, h, w), or "vectors" if it flattens its samples.

    Returns:
        A decorator.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> @rjax.method(nested=True, traceable=False)
        ... def first_columns(images, k):
        ...     return rjax.ImageModel(np.eye(images.shape[2], k), images.mean(0))
        >>> first_columns(np.ones((5, 4, 3)), 2).basis.shape
        (3, 2)
    """

    def declare(function: Function) -> Function:
        @functools.wraps(function)
        def fit(*args: Any, **options: Any) -> Any:
            with one_warning(fit.__name__) as failures:
                model = function(*args, **options)
                info = model.info
                if (
                    info is not None
                    and not is_traced(info)
                    and not np.asarray(info.converged).all()
                ):
                    failed = info.finite is not None and not np.asarray(info.finite).all()
                    failures.append(
                        "met NaN or infinity" if failed else "needs a larger max_iterations"
                    )
            if nested and info is not None and not info.nested:
                model = replace(model, info=replace(info, nested=True))
            if args and hasattr(model, "columns") and (titles := column_titles(args[0])):
                model = replace(model, columns=titles)
            return model

        fit.traits = Traits(nested, traceable, takes)  # type: ignore[attr-defined]
        return cast(Function, fit)

    return declare


@contextmanager
def one_warning(name: str) -> Iterator[list[str]]:
    """Collect why fits failed, and warn once, under the name of what the user called."""
    if (failures := _failures.get()) is not None:
        yield failures
        return
    failures = []
    token = _failures.set(failures)
    try:
        yield failures
    finally:
        _failures.reset(token)
    if failures:
        message = f"{name} did not converge: it {failures[0]}"
        warnings.warn(message, warning_category.get(), stacklevel=4)


def warn(message: str) -> None:
    """Warn the caller of a method."""
    warnings.warn(message, warning_category.get(), stacklevel=3)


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


class Solved(NamedTuple):
    """What a fit returns if its derivative needs more of the solver's `state` than the model."""

    model: Any
    state: Any


class fitter(Generic[Arguments, Result]):
    """Compile a function that returns a model. Keyword-only arguments are the static ones.

    `info.finite` is filled in. If one argument is a `Components`, the model is cut to its k.
    """

    def __init__(self, solve: Callable[Arguments, Result]) -> None:
        functools.update_wrapper(self, solve)
        self.solve = solve
        self.follow: Callable[..., Any] | None = None

    def derivative(self, follow: Function) -> Function:
        """Declare `follow(solved, *arrays, **static)`, which gives the model again.

        It is traced only for a derivative, and the model's is its own. It gets what the fit
        returned as a constant, and attaches implicit derivatives: see `rjax.solvers.implicit`.
        """
        self.follow = follow
        return follow

    def __call__(self, *arrays: Arguments.args, **static: Arguments.kwargs) -> Any:
        """Fit."""
        options = cast(dict[str, Hashable], static)
        if is_eager():
            run = program(self.solve, arrays, options, finish=_checked)
        else:
            run = program(self, arrays, options, wrap=_with_rules)
        with blas_thread_limit(jax.tree.leaves(arrays)[0]) as finish:
            model = finish(run(*shareable(arrays))).model
        counts = [int(k.k) for k in arrays if isinstance(k, Components) and is_eager()]
        return model.first(*counts) if counts else model


def _checked(result: Any) -> Solved:
    model, state = result if isinstance(result, Solved) else (result, None)
    finite = all_finite(replace(model, info=None), ~jnp.isnan(model.info.objective))
    info = replace(model.info, finite=finite, converged=model.info.converged & finite)
    return Solved(replace(model, info=info), state)


def _with_rules(fit: fitter, **static: Hashable) -> Callable[..., Solved]:
    def plain(*arrays: Any) -> Solved:
        return _checked(fit.solve(*arrays, **static))

    ruled = jax.custom_jvp(sequential_vmap(plain))

    @functools.partial(ruled.defjvp, symbolic_zeros=True)
    def derivative(primals: Any, tangents: Any) -> tuple[Solved, Solved]:
        if fit.follow is None:  # JAX differentiates the fit itself
            return sparse_jvp(plain, primals, tangents)
        follow, solved = fit.follow, ruled(*primals)
        given = solved.model if solved.state is None else solved

        def again(*arrays: Any) -> Solved:
            with jax.default_matmul_precision("highest"):
                return solved._replace(model=follow(given, *arrays, **static))

        return solved, sparse_jvp(again, primals, tangents)[1]

    return ruled
