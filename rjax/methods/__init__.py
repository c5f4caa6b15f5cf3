"""The methods, one file for each family. Each is called as `f(data, k, **options)`."""

from collections.abc import Callable

from rjax.core.models import Model
from rjax.methods.classical import pca, pca2d
from rjax.methods.cosine import gc2dpca, pca2d_l1, pca_l1
from rjax.methods.elastic_net import spca
from rjax.methods.entropy import weighted_kpca, wpca
from rjax.methods.joint_sparse import jspca
from rjax.methods.kernel_pca import kpca, rwkpca
from rjax.methods.lp_norm import g2dpca
from rjax.methods.nongreedy import angle_2dpca, fnorm_2dpca, pca2d_l1_nongreedy, pca_l1_nongreedy
from rjax.methods.optimal_mean import omf_2dpca, omrpca
from rjax.methods.self_paced import spl_omspca

METHODS: dict[str, Callable[..., Model]] = {
    "gc2dpca": gc2dpca,
    "pca2d": pca2d,
    "pca2d_l1": pca2d_l1,
    "pca2d_l1_nongreedy": pca2d_l1_nongreedy,
    "angle_2dpca": angle_2dpca,
    "fnorm_2dpca": fnorm_2dpca,
    "omf_2dpca": omf_2dpca,
    "g2dpca": g2dpca,
    "pca": pca,
    "pca_l1": pca_l1,
    "pca_l1_nongreedy": pca_l1_nongreedy,
    "spca": spca,
    "omrpca": omrpca,
    "jspca": jspca,
    "spl_omspca": spl_omspca,
    "wpca": wpca,
    "kpca": kpca,
    "weighted_kpca": weighted_kpca,
    "rwkpca": rwkpca,
}
