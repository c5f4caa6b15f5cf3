"""What each term of the image damage model earns: the results with that term switched off.

DATA holds faces, which get synthetic damage. Each --real file is as for `repair_real`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import rjax
from experiments import common, repair, repair_real
from rjax.restoration.images import fit_images, repair_images
from rjax.restoration.reference import FALSE_ALARMS, scalar
from rjax.restoration.settings import DEFAULTS, Settings
from rjax.restoration.stacks import Stack

WITHOUT = {
    "nothing": {},
    "stiff first predictor": {"first_ridge": DEFAULTS.ridge},
    "heavy tails": {"degrees": 100.0},
    "floor on the noise scale": {"scale_floor": 0.0},
    "seams in the mask": {"seam_weight": 0.0, "palette_seams": 0.0},
    "palette": {"palette_prior": 1e6},
    "coupling": {"coupling": 0.0},
    "region term": {"region_weight": 0.0},
    "bound on the damage's range": {"finest_scale": 0.0},
    "tone error": {"gross_tone": 1e9},
    "second search": {"restart_margin": 1e9},
    "gross levels": {"cutoff_range": (DEFAULTS.cutoff_range[0], 1e3), "busy_cutoff": 1e3},
}
KINDS = ("black discs", "dead lines")


def repaired(images: np.ndarray, settings: Settings) -> rjax.Repair:
    return repair_images(Stack(images), None, None, False, settings)


def main() -> None:
    parser = common.arguments(__doc__, seeds=1)
    parser.add_argument("--real", type=Path, nargs="*", default=[])
    options = parser.parse_args()
    faces = rjax.load_data(options.data).data
    step = max(len(faces) // 100, 2)
    faces, others = faces[::step], faces[1::step]
    noisy = {
        kind: common.corrupt(repair.kinds(faces)[kind], repair.FIRST_SEED, faces) for kind in KINDS
    }
    worn = repair.veiled(others, *repair.VEILS["scarf"], repair.FIRST_SEED)
    real = {path.stem: repair_real.load(path) for path in options.real}
    rows = []
    for name, changes in WITHOUT.items():
        settings, row = DEFAULTS._replace(**changes), {}
        for stem, data in real.items():
            masks = data["mask"], repaired(data["images"], settings).mask
            row[f"{stem} F"] = f1_score(*(repair_real.scored(data, np.asarray(m)) for m in masks))
        for kind, (images, hit) in noisy.items():
            errors = repaired(images, settings).data - faces
            row[f"{kind} RMSE"] = np.sqrt(np.mean(errors[hit] ** 2))
        model = fit_images(Stack(faces), scalar(FALSE_ALARMS), False, settings)
        errors = repair_images(Stack(worn), model, None, False, settings).data - others
        row["scarves RMSE"] = np.sqrt(np.mean(errors**2))
        row["clean pixels changed %"] = 100 * repaired(faces, settings).mask.mean()
        rows.append({"without": name} | row)
    common.publish(common.folder(options, __file__) / "ablation", pd.DataFrame(rows).round(2))


if __name__ == "__main__":
    main()
