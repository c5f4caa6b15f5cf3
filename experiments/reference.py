"""Every iterative method in plain NumPy, written from the equations and sharing no code with rjax.

The tests run these in float64 and the benchmark in float32, so they keep their input's dtype, use
BLAS for every product and work on the small side of each problem. They have no guards.
"""

import numpy as np
from numpy.linalg import norm
from scipy.linalg import eigh, get_blas_funcs, solve


def centred_rows(images):
    return (images - images.mean(0)).reshape(-1, images.shape[-1])


def top(rows, k):
    n, m = rows.shape
    if n >= m:
        return eigh(rows.T @ rows, subset_by_index=(m - k, m - 1))[1][:, ::-1]
    axes = rows.T @ eigh(rows @ rows.T, subset_by_index=(n - k, n - 1))[1][:, ::-1]
    return axes / norm(axes, axis=0)


def polar(matrix):
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def squared_norms(x):
    flat = x.reshape(len(x), -1)
    return np.einsum("ij,ij->i", flat, flat)


def settled(history, tolerance):
    return len(history) > 1 and abs(history[-1] - history[-2]) <= tolerance * abs(history[-1])


def gc2dpca_literal(images, s, start):
    """Algorithms 1 and 2 as printed. Returns the basis and, per component, φ at every step."""
    rows, basis, histories = centred_rows(images), [], []
    for v in start.T:
        for earlier in basis:
            v = v - (v @ earlier) * earlier
        v = v / norm(v)
        weighted = rows * norm(rows, axis=1, keepdims=True) ** -s
        history, previous = [], None
        while previous is None or not np.array_equal(v, previous):
            history.append(abs(weighted @ v).sum())
            pull = np.where(weighted @ v >= 0, 1.0, -1.0) @ weighted
            previous, v = v, pull / norm(pull)
        basis.append(v)
        histories.append(history)
        rows = rows - np.outer(rows @ v, v)
    return np.stack(basis, 1), histories


def gc2dpca(images, k, s=1.0):
    """The same with care for speed: one array updated in place, and starts at the leading axis."""
    return gc2dpca_of_rows(centred_rows(images), k, s)


def gc2dpca_of_rows(rows, k, s):
    weighted, weights, basis = np.array(rows.T, order="C"), 1, []
    ger = get_blas_funcs("ger", [weighted])
    for _ in range(k):
        lengths = np.sqrt(np.einsum("ij,ij->j", weighted, weighted)) / weights
        previous, weights = weights, (lengths.mean() / lengths) ** s
        weighted *= weights / previous
        v, signs = top(weighted.T, 1)[:, 0], None
        while not np.array_equal(signs, signs := np.copysign(1, v @ weighted)):
            v = weighted @ signs
            v /= norm(v)
        basis.append(v)
        weighted = ger(-1, v @ weighted, v, a=weighted.T, overwrite_a=True).T
    return np.stack(basis, 1)


def reservoir_gc2dpca(batches, k, capacity):
    """GC2DPCA on a uniform sample of a stream's rows (Vitter's algorithm R)."""
    (_, h, w), rng = batches[0].shape, np.random.default_rng(0)
    rows, places = np.empty((capacity, w), batches[0].dtype), np.empty(capacity, int)
    total, seen = 0, 0
    for batch in batches:
        numbers = seen + np.arange(len(batch) * h)
        slots = np.where(numbers < capacity, numbers, rng.integers(numbers + 1))
        kept = slots < capacity
        rows[slots[kept]], places[slots[kept]] = batch.reshape(-1, w)[kept], numbers[kept] % h
        total, seen = total + batch.sum(0), numbers[-1] + 1
    return gc2dpca_of_rows(rows[:seen] - total[places[:seen]] / int(seen // h), k, 1.0)


def certify(images, basis, s):
    """In float64: each component's φ, and how far one more step of eq. 17 would move it."""
    rows, objectives, moves = centred_rows(np.asarray(images, float)), [], []
    for v in np.asarray(basis, float).T:
        scores, weights = rows @ v, norm(rows, axis=1) ** -s
        pull = np.copysign(weights, scores) @ rows
        objectives.append(weights @ abs(scores))
        moves.append(norm(pull / norm(pull) - v))
        rows = rows - np.outer(scores, v)
    return np.array(objectives), np.array(moves)


def pca2d(images, k):
    return top(centred_rows(images), k)


def pca(x, k):
    return top(x - x.mean(0), k)


def kpca(x, k):
    return eigh(double_centred(gaussian_kernel(x)), subset_by_index=(len(x) - k, len(x) - 1))


def pca2d_l1(images, k):
    return gc2dpca(images, k, 0.0)


def pca_l1(x, k):
    return pca2d_l1(x[:, None], k)


def polar_ascent(evaluate, basis, tolerance):
    value, direction = evaluate(basis)
    history = [value]
    while not settled(history, tolerance):
        basis = polar(direction)
        value, direction = evaluate(basis)
        history.append(value)
    return basis, history[1:]


def pca2d_l1_nongreedy(images, k, tolerance=1e-6):
    rows = centred_rows(images)

    def evaluate(basis):
        direction = rows.T @ np.sign(rows @ basis)
        return np.vdot(direction, basis), direction

    return polar_ascent(evaluate, top(rows, k), tolerance)


def pca_l1_nongreedy(x, k, tolerance=1e-6):
    return pca2d_l1_nongreedy(x[:, None], k, tolerance)


def by_scatters(images, k, terms, tolerance):
    centred, w = images - images.mean(0), images.shape[2]
    scatters, squares = (centred.mT @ centred).reshape(len(images), -1), squared_norms(centred)

    def evaluate(basis):
        kept = scatters @ (basis @ basis.T).ravel()
        value, weights = terms(np.sqrt(kept), np.sqrt(squares - kept))
        return value, (weights @ scatters).reshape(w, w) @ basis

    return polar_ascent(evaluate, top(centred.reshape(-1, w), k), tolerance)


def angle_2dpca(images, k, tolerance=1e-6):
    return by_scatters(images, k, lambda p, e: (np.arctan(e / p).sum(), 1 / (e * p)), tolerance)


def fnorm_2dpca(images, k, tolerance=1e-6):
    return by_scatters(images, k, lambda p, _: (p.sum(), 1 / p), tolerance)


def weighted_step(samples, weights, k, move_mean):
    weights = weights / weights.sum()
    centred = samples - np.tensordot(weights, samples, 1) if move_mean else samples
    rows = centred.reshape(-1, samples.shape[-1])
    basis = top(rows * np.repeat(np.sqrt(weights), len(rows) // len(samples))[:, None], k)
    return basis, squared_norms((rows - rows @ basis @ basis.T).reshape(samples.shape))


def omf_2dpca(images, k, tolerance=1e-5):
    epsilon = 0.01 * np.median(np.sqrt(squared_norms(images - images.mean(0))))
    weights, history = np.ones(len(images), images.dtype), []
    while not settled(history, tolerance):
        basis, errors = weighted_step(images, weights, k, True)
        losses = np.sqrt(errors + epsilon**2)
        weights = 1 / losses
        history.append(losses.sum())
    return basis, history


omrpca = omf_2dpca


def closeness(x):
    distances = norm(x - np.median(x, axis=0), axis=1)
    return np.median(distances) / np.maximum(distances, np.median(distances)), np.median(distances)


def entropy_pca(samples, weights, k, move_mean, tolerance):
    history, lam = [], None
    while not settled(history, tolerance):
        basis, errors = weighted_step(samples, weights, k, move_mean)
        lam = np.median(errors) if lam is None else lam
        weights = np.exp((errors.min() - errors) / lam)
        history.append(errors.min() - lam * np.log(weights.mean()))
    return basis, history


def wpca(x, k, tolerance=1e-6):
    return entropy_pca(x, closeness(x)[0] ** 4, k, True, tolerance)


def gaussian_kernel(x):
    x = x - x.mean(0)
    products = x @ x.T
    distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    return np.exp(-distances / np.median(distances[np.triu_indices(len(x), 1)]))


def double_centred(kernel):
    return kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()


def weighted_kpca(x, k, tolerance=1e-6):
    """Returns the training features in place of a basis."""
    kernel = double_centred(gaussian_kernel(x))
    alpha, history = entropy_pca(kernel, closeness(x)[0] ** 4, k, False, tolerance)
    return kernel @ alpha, history


def rwkpca(x, k):
    """Returns the training features, the weights and the weighted variance kept."""
    kernel, weights = gaussian_kernel(x), np.ones(len(x), x.dtype)
    for step in range(100):
        g = weights / weights.sum()
        distances = np.sqrt(np.diag(kernel) - 2 * kernel @ g + g @ kernel @ g)
        excess = distances - np.median(distances)
        t = np.maximum(excess, 0) / (3 * 1.4826 * np.median(abs(excess)))
        previous, weights = weights, np.where(t < 1, (1 - t**2) ** 2, 0)
        if abs(weights - previous).max() < 1e-4:
            break
        weights = weights if step < 8 else (weights + previous) / 2
    g = weights / weights.sum()
    centred = kernel - (kernel @ g)[:, None] - kernel @ g + g @ kernel @ g
    roots = np.sqrt(g)[:, None]
    values, vectors = eigh(roots * centred * roots.T, subset_by_index=(len(x) - k, len(x) - 1))
    return (
        (centred @ (roots * vectors / np.sqrt(values)))[:, ::-1],
        weights,
        [values.sum() * weights.sum()],
    )


def ridge_rows(g, target, gamma, penalty):
    """(GᵀG + penalty·diag(1/gamma))⁻¹ GᵀG target."""
    n, m = g.shape
    if n >= m:
        scatter = g.T @ g
        return np.linalg.solve(scatter + np.diag(penalty / gamma), scatter @ target)
    half = g * np.sqrt(gamma)
    system = half @ half.T + penalty * np.eye(n, dtype=g.dtype)
    return gamma[:, None] * (g.T @ solve(system, g @ target, assume_a="pos"))


def lengths_of(q):
    return np.sqrt(squared_norms(q) + 1e-16)


def spl_omspca(x, k, tolerance=1e-4):
    near, spread = closeness(x)
    centred = x - near**2 @ x / np.sum(near**2)
    q = p = top(centred * near[:, None], k)

    def losses_now():
        return np.sqrt(squared_norms(centred - centred @ q @ p.T) + (0.05 * spread) ** 2)

    losses = losses_now()
    easy, middle, hard = np.percentile(losses, [25, 50, 75]).astype(x.dtype)
    age = max(hard, 1.1 * easy) ** -0.5
    beta, last_age = 1 / (easy**-0.5 - age), min(age, (3 * middle) ** -0.5)
    v = np.clip(beta * (losses**-0.5 - age), 0, 1)
    pull = centred.T @ ((v / norm(centred, axis=1))[:, None] * (centred @ p))
    alpha, history = 0.01 * norm(pull, axis=1).max(), []
    while True:
        before, age = age, min(age, (1.1 * np.median(losses)) ** -0.5)
        v = np.clip(beta * (losses**-0.5 - age), 0, 1)
        weights = v / (2 * losses)
        centred = x - weights @ x / weights.sum()
        g = centred * np.sqrt(weights)[:, None]
        q = ridge_rows(g, p, 2 * lengths_of(q), alpha)
        p = polar(g.T @ (g @ q))
        losses = losses_now()
        cost = v @ losses + alpha * lengths_of(q).sum()
        history.append(cost + np.sum(beta**2 / (v + beta * age) - beta / age))
        age = min(age, max(age / 1.1, last_age))
        if age == before and len(history) > 1 and abs(history[-1] - history[-2]) < tolerance * cost:
            return q, history


def jspca(x, k, tolerance=1e-2):
    x = x - x.mean(0)
    size = norm(x) / x.shape[1] ** 0.5
    x /= x.dtype.type(size)
    floor, rotated, history = 1e-3 * np.median(norm(x, axis=0)), top(x, k), []
    root_d1, gamma, q = np.ones_like(x[0])[:, None], np.ones_like(x[0]), 0
    while True:
        previous, q = q, ridge_rows(x, root_d1 * rotated, gamma, 0.1)
        rotated = polar(root_d1 * (x.T @ (x @ q)))
        errors = np.sqrt(squared_norms((x - x @ q @ (rotated / root_d1).T).T) + floor**2)
        root_d1, gamma = (2 * errors[:, None]) ** -0.5, 2 * lengths_of(q)
        history.append(size * (errors.sum() + 0.1 * lengths_of(q).sum()))
        if norm(q - previous) <= tolerance * norm(q):
            return q / norm(q, axis=0), history


def spca(x, k, tolerance=1e-3):
    """Coordinate descent with a small ridge for tall data; soft thresholding otherwise."""
    x = x - x.mean(0)
    size = 2.0 ** np.round(np.log2(norm(x)))  # keeps fourth powers within float32
    x /= x.dtype.type(size)
    a = b = top(x, k)
    pull, m, history = x.T @ (x @ a), x.shape[1], []
    thresholds, largest = np.full(k, 0.3 * abs(pull).max(0).min()), norm(pull[:, 0])
    scatter, ridge = x.T @ x if len(x) >= 10 * m else None, 1e-6 * largest

    def units(b):
        return b / np.maximum(norm(b, axis=0), 1e-30)

    while True:
        previous, pull = units(b), x.T @ (x @ a) if scatter is None else scatter @ a
        if scatter is None:
            b = np.sign(pull) * np.maximum(abs(pull) - thresholds, 0)
            pull, quadratic = x.T @ (x @ b), np.vdot(b, b)
        else:
            b = b.copy()
            for r in range(m):
                z = pull[r] - scatter[r] @ b + scatter[r, r] * b[r]
                b[r] = np.sign(z) * np.maximum(abs(z) - thresholds, 0) / (scatter[r, r] + ridge)
            pull = scatter @ b
            quadratic = np.vdot(b, pull) + ridge * np.vdot(b, b) + np.trace(scatter)
        a = polar(pull)
        value = quadratic - 2 * np.vdot(a, pull) + 2 * thresholds @ abs(b).sum(0)
        history.append(value * size**2 / (largest if scatter is None else 1))
        if abs(units(b) - previous).max() <= tolerance:
            return units(b), history


def g2dpca(images, k, s=1.0, p=2.0, tolerance=1e-4):
    original = np.asfortranarray(centred_rows(images))
    basis, rows, total = top(original, k).copy(), original, 0
    for j in range(k):
        following, history = basis[:, j] / norm(basis[:, j], p), []
        while not settled(history, tolerance):
            w, scores = following, rows @ following
            slopes = np.sign(scores) * abs(scores) ** (s - 1)
            history.append(slopes @ scores)
            g = slopes @ rows
            g /= abs(g).max()
            if p == 1:
                following = np.sign(g) * (abs(g) == 1)
            else:
                following = abs(w) ** (2 - p) * g if p < 1 else np.sign(g) * abs(g) ** (1 / (p - 1))
            following = following / norm(following, p)
        basis[:, j], total = w, total + history[-1]
        found = basis[:, : j + 1]
        rows = (original.T - found @ (found.T @ original.T)).T
    return basis, [total]


def greedy(images, k, component):
    """`component(rows, start)` gives w and its value, for the rows R₀(I - WWᵀ)."""
    original = np.asfortranarray(centred_rows(images))
    basis, rows, total = top(original, k).copy(), original, 0
    for j in range(k):
        found = basis[:, :j]
        basis[:, j], value = component(rows, basis[:, j] - found @ (basis[:, j] @ found))
        found, total = basis[:, : j + 1], total + value
        rows = (original.T - found @ (original @ found).T).T
    return basis, [total]


def joint_norm_2dpca(images, k, s=1.5, p=2.0, tolerance=1e-4):
    """For p > 1."""

    def component(rows, w):
        rows, history = rows / np.sqrt(squared_norms(rows))[:, None], []
        while True:
            w = w / norm(w, p)
            scores = rows @ w
            slopes = np.sign(scores) * abs(scores) ** (s - 1)
            history.append(slopes @ scores)
            if settled(history, tolerance):
                return w, history[-1]
            gradient = slopes @ rows
            w = np.sign(gradient) * (abs(gradient) / abs(gradient).max()) ** (1 / (p - 1))

    return greedy(images, k, component)


def tl1_2dpca(images, k, a=1.0, tolerance=1e-4):
    half = a * np.sqrt(np.mean(centred_rows(images) ** 2))

    def component(rows, v):
        def evaluate(v):
            scores = rows @ v
            inverse = 1 / (half + abs(scores))
            return (a + 1) * abs(scores) @ inverse, np.copysign(inverse**2, scores) @ rows

        v, damping = v / norm(v), 0.0
        value, gradient = evaluate(v)
        while True:
            trial = gradient + damping * norm(gradient) * v
            trial /= norm(trial)
            trial_value, trial_gradient = evaluate(trial)
            if settled([value, trial_value], tolerance):
                return trial, trial_value
            if trial_value > value:
                v, value, gradient = trial, trial_value, trial_gradient
            else:
                damping = 3 * damping + 0.1

    return greedy(images, k, component)
