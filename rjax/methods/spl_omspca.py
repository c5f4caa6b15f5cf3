"""SPL-OMSPCA: self-paced, sparse, optimal-mean PCA (Xu and Chen 2021)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method, warn
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import combine, orientation, polar
from rjax.core.loop import iterate
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import average, centre, norm, safe_divide, safe_sqrt
from rjax.solvers.reweighting import robust_start
from rjax.solvers.row_sparse import row_lengths, shrink_rows


@method(takes="vectors")
def spl_omspca(
    data: ArrayLike,
    k: int,
    *,
    sparsity: ArrayLike = 0.01,
    pace: ArrayLike = 1.1,
    patience: ArrayLike = 3.0,
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 300,
) -> VectorModel:
    """Minimise Σ vᵢ‖(I - PQᵀ)(xᵢ - b)‖ + α Σ ‖qʲ‖, admitting samples from easy to hard (eq. 4).

    The model holds Q as `basis`, P as `recovery`, b as `mean` and v as `info.weights`.

    Args:
        data: Samples in rows; images are flattened.
        k: How many components to find.
        sparsity: α as a share of the least α that makes Q zero. Keep it under 0.1.
        pace: The paper's μ: how much harder the admitted samples may get with each sweep.
        patience: Admission stops at this multiple of the median loss at the start.
        tolerance: The relative change of the objective that ends the iteration.
        max_iterations: The most sweeps.
    """
    data = checks.vectors(data, k)
    model = _fit(
        data,
        checks.number(sparsity, "sparsity", data.dtype),
        checks.number(pace, "pace", data.dtype, least=1),
        checks.number(patience, "patience", data.dtype, positive=True),
        checks.stopping(tolerance, max_iterations, data),
        k=k,
        steps=max_iterations,
    )
    if not checks.is_traced(model) and model.info is not None:
        rank = int(model.info.rank)
        if np.linalg.norm(model.basis) < 0.05 * rank**0.5:
            warn("the penalty has removed nearly all of Q: lower sparsity")
    return model


class _State(NamedTuple):
    b: Array
    q: Array
    p: Array
    v: Array
    losses: Array
    age: Array  # the paper's k: losses above 1/age² get no weight
    objective: Array


@fitter
def _fit(
    samples: Array,
    sparsity: Array,
    pace: Array,
    patience: Array,
    tolerance: Array,
    *,
    k: int,
    steps: int,
) -> VectorModel:
    data = centre(samples)
    x = data.deviations
    closeness, spread = robust_start(x)

    def losses_of(centred: Array, q: Array, p: Array) -> Array:
        return jnp.sqrt(jnp.sum((centred - centred @ q @ p.T) ** 2, 1) + (0.05 * spread) ** 2)

    def admitted(losses: Array, age: Array) -> Array:
        return jnp.clip(beta * (losses**-0.5 - age), 0, 1)  # eq. 8

    b = average(x, closeness**2)
    centred = x - b[None]
    spectrum, p, _ = principal_axes(centred * closeness[:, None], k)
    losses = losses_of(centred, p, p)
    easy, middle, hard = jnp.quantile(losses, jnp.array([0.25, 0.5, 0.75], x.dtype))
    age = jnp.maximum(hard, 1.1 * easy) ** -0.5
    beta = 1 / (easy**-0.5 - age)
    last_age = jnp.minimum(age, (patience * middle) ** -0.5)
    v = admitted(losses, age)
    alpha = (
        sparsity
        * norm(combine(centred, safe_divide(v, norm(centred, 1))[:, None] * (centred @ p)), 1).max()
    )

    def sweep(state: _State) -> tuple[_State, Array, Array]:
        age = jnp.minimum(state.age, (1.1 * jnp.median(state.losses)) ** -0.5)  # keep half in
        v = admitted(state.losses, age)
        weights = v / (2 * state.losses)  # eq. 5
        b = average(x, weights)  # eq. 12
        centred = x - b[None]
        g = centred * safe_sqrt(weights)[:, None]
        q, features = shrink_rows(g, state.p, row_lengths(state.q), alpha)  # eqs. 6 and 16
        p = polar(combine(g, features))  # eq. 18
        losses = losses_of(centred, q, p)
        cost = v @ losses + alpha * row_lengths(q).sum()
        objective = cost - jnp.sum(beta * v / (age * (v + beta * age)))  # eq. 4, less nβ/k
        older = jnp.minimum(age, jnp.maximum(age / pace, last_age))
        done = (older == state.age) & (abs(objective - state.objective) <= tolerance * cost)
        return _State(b, q, p, v, losses, older, objective), objective, done

    end, progress = iterate(sweep, _State(b, p, p, v, losses, age, jnp.inf + age), steps)
    rank = count_rank(spectrum, len(x) * data.rounding)
    info = Info.of_loop(progress, rank, data.scale, weights=end.v)
    signs = orientation(end.p)[None]
    return VectorModel(end.q * signs, data.mean + data.scale * end.b, info, end.p * signs)
