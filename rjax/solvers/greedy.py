"""The records of GC2DPCA's loop over components: of an earlier fit to extend, and of this one."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.errors import InputError
from rjax.core.loop import Progress
from rjax.core.models import ImageModel, Info
from rjax.core.numerics import saturating_exp
from rjax.solvers.deflation import Problem
from rjax.solvers.sign_flip import Solution


class Found(NamedTuple):
    """The components so far, along the first axis. ln φ is -∞ where no data was left."""

    components: Array
    log_objective: Array
    log_scale: Array
    progress: Progress

    @classmethod
    def nothing(cls, k: Components, like: Array, recorded_steps: int) -> "Found":
        """Room for components as long as `like`."""
        none = jnp.full(k.width, -jnp.inf, like.dtype)
        history = jnp.ones((k.width, recorded_steps), like.dtype) if recorded_steps else None
        progress = Progress(jnp.ones(k.width, bool), jnp.zeros(k.width, jnp.int32), none, history)
        return cls(jnp.zeros((k.width, len(like)), like.dtype), none, none, progress)

    def add(self, j: Array, v: Array, problem: Problem, solution: Solution) -> "Found":
        """Record component j."""
        new = Found(v, problem.log_objective(solution.scores), problem.log_scale, solution.progress)
        return jax.tree.map(
            lambda old, one: lax.dynamic_update_index_in_dim(old, one, j, 0), self, new
        )

    def info(self, log_units: Array) -> Info:
        """The report, for a φ that was measured in exp(`log_units`)."""
        supported, history = self.log_scale > -jnp.inf, self.progress.history
        log_objective = jnp.maximum(self.log_objective + log_units, jnp.finfo(log_units.dtype).min)
        if history is not None:
            history = saturating_exp(jnp.log(history) + (self.log_scale + log_units)[:, None])
        return Info(
            converged=(self.progress.converged | ~supported).all(),
            iterations=self.progress.iterations,
            objective=saturating_exp(log_objective),
            rank=supported.sum(dtype=jnp.int32),
            history=history,
            log_objective=log_objective,
            nested=True,
        )


class Earlier(NamedTuple):
    """The first `known` components, from an earlier fit, and its record. All are padded."""

    known: Array | np.int32
    basis: Array
    converged: Array | None = None
    iterations: Array | None = None
    history: Array | None = None

    @classmethod
    def of(cls, model: ImageModel, images: Array, k: Components) -> "Earlier":
        """Check the option `extend`."""
        if not isinstance(model, ImageModel) or model.mean.shape != images.shape[1:]:
            raise InputError(f"extend must be a fit of images of shape {images.shape[1:]}")
        known, info = model.basis.shape[1], model.info
        checks.count(k.k, "k", least=known, limit="the components of extend")
        earlier = cls(np.int32(known), k.pad(model.basis).astype(images.dtype))
        if info is None or not info.nested:
            return earlier
        history = None if info.history is None else k.pad(info.history, axis=0)
        return earlier._replace(
            converged=info.converged, iterations=k.pad(info.iterations), history=history
        )

    def replay(
        self, j: Array, v: Array, problem: Problem, seek: Callable[[], Solution]
    ) -> Solution:
        """`v` if component j is known, and otherwise what `seek` finds."""

        def recall() -> Solution:
            idle = jax.tree.map(jnp.zeros_like, jax.eval_shape(seek).progress)
            known = jnp.where(problem.weights.any(), v, 0)
            return Solution(
                known, problem.rows.scores(known), idle._replace(converged=jnp.bool_(True))
            )

        return lax.cond(j < self.known, recall, seek)

    def restore(self, basis: Array, info: Info) -> tuple[Array, Info]:
        """Give the replayed components their own values back, and the record of their fit."""
        replayed = jnp.arange(basis.shape[1]) < self.known
        basis = jnp.where(replayed[None], self.basis, basis)
        if self.iterations is None or self.converged is None:
            return basis, info
        history = info.history
        if history is not None:
            recorded = self.history is not None and self.history.shape == history.shape
            before = self.history if recorded else info.objective[:, None]
            history = jnp.where(replayed[:, None], before, history)  # type: ignore[arg-type]
        iterations = jnp.where(replayed, self.iterations, info.iterations)
        converged = info.converged & self.converged
        return basis, replace(info, converged=converged, iterations=iterations, history=history)
