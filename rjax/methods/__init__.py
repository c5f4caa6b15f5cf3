"""The methods, one file for each family. Each is called as `f(data, k, **options)`."""

from collections.abc import Callable

from rjax.core.models import Model
from rjax.methods import (
    capped,
    g2dpca,
    gc2dpca,
    jspca,
    kpca,
    l2p_2dpca,
    nongreedy,
    nuclear_2dpca,
    omrpca,
    pca,
    robpca,
    spca,
    spl_omspca,
    weighted_kpca,
    wpca,
)

METHODS: dict[str, Callable[..., Model]] = {
    "gc2dpca": gc2dpca.gc2dpca,
    "pca2d": pca.pca2d,
    "pca2d_l1": gc2dpca.pca2d_l1,
    "pca2d_l1_nongreedy": nongreedy.pca2d_l1_nongreedy,
    "angle_2dpca": nongreedy.angle_2dpca,
    "fnorm_2dpca": nongreedy.fnorm_2dpca,
    "omf_2dpca": omrpca.omf_2dpca,
    "g2dpca": g2dpca.g2dpca,
    "joint_norm_2dpca": g2dpca.joint_norm_2dpca,
    "tl1_2dpca": g2dpca.tl1_2dpca,
    "l2p_2dpca": l2p_2dpca.l2p_2dpca,
    "capped_2dpca": capped.capped_2dpca,
    "capped_bilateral_2dpca": capped.capped_bilateral_2dpca,
    "nuclear_2dpca": nuclear_2dpca.nuclear_2dpca,
    "pca": pca.pca,
    "pca_l1": gc2dpca.pca_l1,
    "pca_l1_nongreedy": nongreedy.pca_l1_nongreedy,
    "spca": spca.spca,
    "omrpca": omrpca.omrpca,
    "jspca": jspca.jspca,
    "spl_omspca": spl_omspca.spl_omspca,
    "wpca": wpca.wpca,
    "robpca": robpca.robpca,
    "kpca": kpca.kpca,
    "weighted_kpca": weighted_kpca.weighted_kpca,
    "rwkpca": kpca.rwkpca,
}
