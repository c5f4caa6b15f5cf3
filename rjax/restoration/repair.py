"""Finding corrupted samples, and repairing them."""

from __future__ import annotations

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.restoration import tables
from rjax.restoration.images import fit_images, image_outliers, repair_images
from rjax.restoration.reference import FALSE_ALARMS, Reference
from rjax.restoration.results import Outliers, Repair
from rjax.restoration.stacks import Stack


def fit_repair(
    data: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    false_alarms: float = FALSE_ALARMS,
    progress: bool = True,
    images: ArrayLike | None = None,
) -> Reference | tables.TableReference:
    """Learn what clean samples look like, to judge and repair new ones by.

    The samples need not all be clean: their own damage is found and set aside. Of a long set of
    images a fixed random sample is kept: at most 1,000 or 50 million values, but at least 8.

    Args:
        data: At least 3 aligned images, or a table, as for `repair`.
        mask: The damaged pixels, (n, h, w) or (h, w), if they are known. No others are sought.
        false_alarms: The share of clean samples that the reference is to flag.
        progress: Show a progress bar on standard error once a call has taken two seconds.
        images: Another name for `data`.

    Returns:
        A reference, to pass as `model=` to `outliers` and `repair`. `save_model` stores it.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> reference = rjax.fit_repair(images)
        >>> rjax.outliers(0 * images[:1], model=reference).flagged.tolist()
        [True]
    """
    data = _either(data, images)
    if tables.takes(data):
        return tables.learn(data, mask=mask, false_alarms=false_alarms)
    return fit_images(Stack(data, mask), _rate(false_alarms), progress)


def outliers(
    data: ArrayLike,
    *,
    model: Reference | tables.TableReference | None = None,
    false_alarms: float | None = None,
    progress: bool = True,
) -> Outliers:
    """Score samples by their evidence of damage, and flag the corrupted ones.

    This is the inference of `repair`, without the fill.

    Args:
        data: Aligned images or a table, as for `repair`.
        model: A reference from `fit_repair` to judge by, in place of the other samples.
        false_alarms: The share of clean samples to flag. By default the reference's, or 0.01.
        progress: Show a progress bar on standard error once a call has taken two seconds.

    Returns:
        Each sample's score and flag, and each pixel's residual and probability of damage.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data.copy()
        >>> images[3, ::2, ::2], images[3, 1::2, 1::2] = 0, 255
        >>> int(rjax.outliers(images).score.argmax())
        3
    """
    if isinstance(model, tables.TableReference) or (model is None and tables.takes(data)):
        return tables.examine(data, model=model, false_alarms=false_alarms).as_outliers()
    rate = None if false_alarms is None else _rate(false_alarms)
    return image_outliers(Stack(data), model, rate, progress)


def repair(
    data: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    model: Reference | tables.TableReference | None = None,
    false_alarms: float | None = None,
    progress: bool = True,
    images: ArrayLike | None = None,
) -> Repair:
    r"""Find the damaged pixels of aligned images, or cells of a table, and refill them.

    The method for images is this library's own. An image $x$ is predicted as $\sum_j a_j y_j$ from
    the other images $y_j$, as repaired, with $\sum_j a_j = 1$, and $r$ is its residual. The
    coefficients and the mask $m$ are updated in turn, the first by ridge regression on the unmasked
    pixels, and the second by mean-field steps on the energy

    $$
    E = \sum_p (1 - m_p)\, c_p + \sum_p m_p\, d_p - \sum_{p \sim q} J_{pq}\, m_p m_q ,
    $$

    in which a clean and a damaged pixel cost

    $$
    c_p = \rho(r_p / \sigma_p) + \log \sigma_p + \beta s_p , \qquad d_p = b - \log h(x_p) .
    $$

    Here $\rho$ is the negative log density of Student's t, $\sigma_p$ is the usual error at pixel
    $p$, $s_p$ is $\rho$ of its abrupt and unforeseen jumps to its neighbours, and $h$ is a
    histogram of this image's damaged values. $J$ couples neighbours. The mask is accepted only if
    the mean of $\rho$ or $s$ in some window, or the size of the finest or the broadest part of $r$,
    exceeds what the set's clean images show.

    Args:
        data: Images (n, h, w), or (n, h, w, c) in colour, of any real dtype. Anything with a shape
            and a dtype that can be sliced will do, and is read a chunk at a time. NaN, infinite
            and masked values are gaps, and are filled. Or a table (n, d), as an array or a
            DataFrame: the manual's page on tables describes its model.
        mask: The pixels (n, h, w) or (h, w), or cells (n, d), to refill, if they are known. No
            other damage is then sought, and every image's score is 0.
        model: A reference from `fit_repair` to go by, in place of the other samples.
        false_alarms: The share of clean samples to flag. By default the reference's, or 0.01.
        progress: Show a progress bar on standard error once a call has taken two seconds.
        images: Another name for `data`.

    Returns:
        The repaired data, and what was changed. The data is float32, or float64 if the input needs
        that. Outside `jit` all arrays are NumPy's.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data.copy()
        >>> images[3, 4:8, 4:8] = np.nan
        >>> fixed = rjax.repair(images)
        >>> bool(fixed.mask[3, 4:8, 4:8].all()), bool(np.isfinite(fixed.data).all())
        (True, True)
    """
    data = _either(data, images)
    if isinstance(model, tables.TableReference) or (model is None and tables.takes(data)):
        return tables.examine(data, mask=mask, model=model, false_alarms=false_alarms).as_repair()
    rate = None if false_alarms is None else _rate(false_alarms)
    return repair_images(Stack(data, mask), model, rate, progress)


def _either(data: ArrayLike | None, images: ArrayLike | None) -> ArrayLike:
    if data is not None and images is None:
        return data
    if images is not None and data is None:
        return images
    raise TypeError("pass the data once, as the first argument")


def _rate(false_alarms: float) -> Array:
    return checks.number(false_alarms, "false_alarms", np.float32, most=0.5, positive=True)
