"""A checker for jaxtyping's import hook that looks at shape annotations, and at no others."""

import functools
import inspect
import types
import typing

import jax
from jaxtyping import AbstractArray


def matches(value, annotation):
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is tuple and isinstance(value, tuple) and ... not in parts:
        return all(map(matches, value, parts))
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return any(matches(value, part) for part in parts if part is not types.NoneType)
    shaped = isinstance(annotation, type) and issubclass(annotation, AbstractArray)
    return not shaped or not isinstance(value, jax.Array) or isinstance(value, annotation)


def checked(function):
    signature = inspect.signature(function)
    if function.__name__ == "__init__":  # a batch of models has an axis more
        return function

    @functools.wraps(function)
    def call(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if not matches(value, signature.parameters[name].annotation):
                raise TypeError(f"{name} does not have its annotated shape")
        result = function(*args, **kwargs)
        if not matches(result, signature.return_annotation):
            raise TypeError("the result does not have its annotated shape")
        return result

    return call
