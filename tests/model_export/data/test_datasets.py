"""Each public data set's recipe, on a tiny generated folder in its layout."""

from pathlib import Path

import numpy as np
import pytest

from model_export.data.datasets.catalog import DATASETS, find_dataset
from model_export.training.plan import Request, plan
from model_export.training.trainer import train
from tests.support.clouds import write_las, write_ply, xyz_columns
from tilelabel.errors import BadFileError

XYZ = np.stack([*np.divmod(np.arange(390), 15), np.zeros(390)], 1) * 0.3
UTM = XYZ + np.array([627_000, 4_841_000, 140])
COLOUR = np.arange(390 * 3).reshape(-1, 3) % 256
S3DIS = "ceiling floor wall beam column window door table chair sofa bookcase board clutter stairs"


def codes(highest):
    return np.arange(390) % (highest + 1)


def placed(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def dales(folder):
    write_las(placed(folder / "train/5080_54435.las"), UTM, classes=codes(8), point_format=1)
    write_ply(folder / "train/5085_54320.ply", xyz_columns(UTM) | {"class": codes(8).astype("u1")})
    objects = write_ply(
        placed(folder / "test/5080_54400_new.ply"), xyz_columns(UTM) | {"sem_class": codes(8).astype("i4")}
    )
    objects.write_bytes(objects.read_bytes().replace(b"element vertex", b"element testing"))
    return 2, ["5080_54400_new.ply"]


def toronto_3d(folder):
    for number in range(1, 5):
        write_ply(folder / f"L00{number}.ply", xyz_columns(UTM) | {"scalar_Label": codes(8).astype("f4")})
    return 3, ["L002.ply"]


def paris_lille_3d(folder):
    for name in ("Lille1_1", "Lille1_2", "Lille2", "Paris"):
        columns = {"label": np.arange(390, dtype="u4"), "class": codes(9).astype("i4")}  # a label numbers an object
        write_ply(placed(folder / f"training_10_classes/{name}.ply"), xyz_columns(XYZ) | columns)
    write_ply(placed(folder / "test_10_classes/dijon_9.ply"), xyz_columns(XYZ))
    return 3, ["Lille2.ply"]


def semantic3d(folder):
    for name in ("bildstein_station1_xyz_intensity_rgb", "sg27_station2_intensity_rgb", "MarketplaceFeldkirch"):
        np.savetxt(folder / f"{name}.txt", np.column_stack([XYZ, np.arange(390) - 1500, COLOUR]), "%g")
        if name.islower():
            np.savetxt(folder / f"{name}.labels", codes(8), "%d", newline="\r\n")
    return 1, ["sg27_station2_intensity_rgb.txt"]


def s3dis(folder):
    for room in ("Area_1/office_1", "Area_2/WC_1", "Area_5/office_1"):
        for index, name in enumerate(S3DIS.split()):
            np.savetxt(placed(folder / room / f"Annotations/{name}_1.txt"), np.hstack([XYZ, COLOUR])[index::14], "%g")
    with (folder / "Area_5/office_1/Annotations/ceiling_1.txt").open("a") as damaged:
        damaged.write("1 1 0 103.0\x100000 9 9\n")
    return 2, ["Annotations"]


def whu_mls(folder):
    for name in ("train/a.las", "test/b.las"):
        write_las(placed(folder / name), UTM, classes=codes(7))
    return 1, ["b.las"]


def planned(name, folder, **options):
    return plan(Request(folder, dataset=find_dataset(name), **options), pytest.fail)


@pytest.mark.parametrize("name", DATASETS)
def test_a_data_set_is_read_split_and_trained_on(name, tmp_path):
    files, held_out = globals()[name.replace("-", "_")](tmp_path)
    recipe, corpus = planned(name, tmp_path, settings={"steps": 1, "crops_per_step": 2, "network.widths": [8, 8, 8]})
    assert (len(corpus.tiles), [Path(tile.site).name for tile in corpus.validation]) == (files, held_out)
    assert max(corpus.class_points()) <= 2.1 * min(corpus.class_points())
    assert np.allclose(corpus.tiles[0].points.xyz.max(0), XYZ.max(0), atol=0.002)
    scores = train(corpus, recipe, tmp_path / "run").history[-1].validation
    assert sum(row.reference_points > 0 for row in scores.classes) == len(corpus.classes)


def test_the_papers_settings_apply_to_the_papers_network(tmp_path):
    paris_lille_3d(tmp_path)
    own, other = (planned("paris-lille-3d", tmp_path, preset=preset)[0] for preset in (None, "pointnest-paper"))
    assert (own.network.architecture, own.preprocessing.voxel_width, own.preprocessing.crop_radius) == (
        "pyramid-point",
        0.08,
        4,
    )
    assert (other.preprocessing.voxel_width, other.preprocessing.crop_radius) == (0.08, None)


def test_s3dis_takes_another_fold_and_names_a_strange_object(tmp_path):
    s3dis(tmp_path)
    (held_out,) = planned("S3DIS", tmp_path, validation=tmp_path / "Area_2")[1].validation
    assert "WC_1" in held_out.site
    (tmp_path / "Area_1/office_1/Annotations/lamp_1.txt").touch()
    with pytest.raises(BadFileError, match=r"lamp_1\.txt is named after no class"):
        planned("s3dis", tmp_path)


def test_another_layout_and_too_few_labels_are_named(tmp_path):
    semantic3d(tmp_path)
    with pytest.raises(BadFileError, match=r"not laid out.*Area_"):
        planned("s3dis", tmp_path)
    next(tmp_path.glob("*.labels")).write_text("1\n2\n")
    with pytest.raises(BadFileError, match="one code for each row"):
        planned("semantic3d", tmp_path)
