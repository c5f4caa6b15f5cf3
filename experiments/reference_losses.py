"""The reweighted rivals in plain NumPy, in the manner of `reference.py`.

Each returns its basis and the objective at every step.
"""

import numpy as np
from numpy.linalg import norm

from experiments.reference import settled, squared_norms, top


def first_weights(images, axes):
    distances = np.sqrt(np.sum((images - np.median(images, 0)) ** 2, axes, keepdims=True))
    return (np.median(distances) / np.maximum(distances, np.median(distances))) ** 4


def relative(squares, unit):
    return np.sqrt(squares / unit + 1e-6)


def reweighted(images, k, loss, slope, per, tolerance):
    """Minimise Σ loss(e), given the loss's slope in e."""
    weights = first_weights(images, 2 if per == "row" else (1, 2))
    history, unit = [], None
    while not settled(history, tolerance):
        shares = np.broadcast_to(weights[..., 0], images.shape[:2])
        shares = np.where(shares.any(0), shares, 1)
        centred = images - np.einsum("nh,nhw->hw", shares / shares.sum(0), images)
        rows = centred.reshape(-1, images.shape[2])
        basis = top((centred * np.sqrt(weights)).reshape(rows.shape), k)
        squares = squared_norms((rows - rows @ basis @ basis.T).reshape(weights.size, -1))
        unit = np.median(squares) if unit is None else unit
        errors = relative(squares, unit)
        weights = (slope(errors) / errors).reshape(weights.shape)
        history.append(loss(errors).sum())
    return basis, history


def l2p_2dpca(images, k, p=0.5, tolerance=1e-5):
    return reweighted(images, k, lambda e: e**p, lambda e: e ** (p - 1), "sample", tolerance)


def capped_2dpca(images, k, cap=1.5, p=0.5, tolerance=1e-5):
    def loss(e):
        return np.minimum(e**p, cap**p)

    return reweighted(images, k, loss, lambda e: (e <= cap) * e ** (p - 1), "row", tolerance)


def capped_bilateral_2dpca(images, k, cap=1.5, tolerance=1e-5):
    """Returns the right-hand basis."""
    (_, h, w), weights = images.shape, first_weights(images, (1, 2))
    history, unit, v = [], None, None
    while not settled(history, tolerance):
        centred = images - np.tensordot(weights.ravel() / weights.sum(), images, 1)
        roots = np.sqrt(weights)
        v = top((roots * centred).reshape(-1, w), k) if v is None else v
        u = top((roots * (centred @ v)).swapaxes(1, 2).reshape(-1, h), k)
        reduced = u.T @ centred
        v = top((roots * reduced).reshape(-1, w), k)
        squares = squared_norms(centred - u @ (reduced @ v) @ v.T)
        unit = np.median(squares) if unit is None else unit
        errors = relative(squares, unit)
        weights = ((errors <= cap) / errors).reshape(weights.shape)
        history.append(np.minimum(errors, cap).sum())
    return v, history


def nuclear_2dpca(images, k, tolerance=1e-6):
    """The history leaves out the start."""
    images, rank = images - images.mean(0), min(images.shape[1:])
    epsilon = 0.05 * np.median(norm(images, axis=(1, 2))) / rank**0.5
    rows, history = images, []
    while not settled(history, tolerance):
        basis = top(rows.reshape(-1, images.shape[2]), k)
        errors = images - images @ basis @ basis.T
        squares, left = np.linalg.eigh(errors @ errors.swapaxes(1, 2))
        singular = np.sqrt(np.maximum(squares, 0) + epsilon**2)
        rows = left.swapaxes(1, 2) @ images / np.sqrt(singular)[..., None]
        history.append(singular[:, -rank:].sum())
    return basis, history[1:]
