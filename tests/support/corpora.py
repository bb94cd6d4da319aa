"""Small simulated training sets."""

import json

from model_export.presets import PRESETS
from model_export.simulation.simulator import simulate, write_scan

SCHEME = {"1": ["other"], "2": ["ground"], "4": ["vegetation"], "5": ["vegetation"], "6": ["building"]}
TINY = {"network.widths": (16, 16, 16), "crops_per_step": 2, "crop_columns": 700}


def tiny_recipe(steps, **changes):
    return PRESETS["pointnest-small"].changed(TINY | {"network.dropout": 0.1, "steps": steps} | changes)


def write_manifest(folder, scheme=SCHEME, files=("train/a.laz", "val/never-opened.laz")):
    (folder / "train").mkdir()
    write_scan(simulate(size=150, density=4, seed=1), folder / "train/a.laz")
    entries = [{"file": name, "site": "a", "scheme": "s", "producer": "simulated", "licence": "CC0"} for name in files]
    (folder / "corpus.json").write_text(json.dumps({"schemes": {"s": scheme}, "files": entries}))
    return folder / "corpus.json"
