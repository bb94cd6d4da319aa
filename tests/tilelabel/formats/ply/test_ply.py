import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilelabel
from tests.support.clouds import classes_of, rewrite, write_mesh, write_ply, xyz_columns
from tilelabel.errors import BadFileError
from tilelabel.formats.opening import open_cloud

ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
XYZ = np.array([[651_234.567, 6_861_234.891, 35.125], [651_300.001, 6_861_200.5, -2.25]])
MESH = """ply
format ascii 1.0
comment two points and a face
element vertex 2
property float x
property float y
property float z
element face 1
property list uchar int vertex_indices
end_header
651234.567 6861234.891 35.125
651300.001 6861200.50 -2.25
3 0 1 0
"""


def saved(tmp_path, text):
    path = tmp_path / "in.ply"
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_las_output_keeps_coordinates_and_every_property(tmp_path, encoding, monkeypatch):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 1)
    properties = {
        "red": np.array([255, 1], np.uint8),
        "scalar_Return_Number": np.array([2, 1], np.float32),
        "intensity": np.array([0.25, 0.5], np.float32),
        "label": np.array([1004, -1], np.int32),
    }
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ) | properties, encoding)
    las = laspy.read(rewrite(source, tmp_path / "out.laz", [2, 6]))
    assert las.xyz == pytest.approx(XYZ, abs=1e-6)
    assert [list(las[name]) for name in ("classification", "red", "return_number", "ply0_intensity", "label")] == [
        [2, 6],
        [255 << 8, 1 << 8],
        [2, 1],
        [0.25, 0.5],
        [1004, -1],
    ]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_output_adds_the_class_once(tmp_path, encoding):
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ), encoding)
    twice = rewrite(rewrite(source, tmp_path / "once.ply", [1, 17]), tmp_path / "twice.ply", [14, 6])
    expected = xyz_columns(XYZ) | {"classification": np.array([14, 6], np.uint8)}
    assert twice.read_bytes() == write_ply(tmp_path / "expected.ply", expected, encoding).read_bytes()


def test_text_rows_keep_their_digits_line_ends_and_faces(tmp_path):
    result = rewrite(saved(tmp_path, MESH.replace("\n", "\r\n")), tmp_path / "out.ply", [2, 6])
    expected = MESH.replace("z\n", "z\nproperty uchar classification\n").replace("125\n", "125 2\n")
    assert result.read_bytes() == expected.replace("2.25\n", "2.25 6\n").replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    "text",
    [
        MESH,
        MESH.replace("\n", "\r\n"),
        MESH.replace("\n", "\r"),
        MESH.replace("\n", " \n\n"),
        MESH.replace(" ", "\t"),
        MESH.upper(),
        "\ufeff" + MESH,
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (chunk,) = open_cloud(saved(tmp_path, text)).chunks()
    assert np.array_equal(chunk.xyz.T, XYZ)


def test_classes_saved_as_floats(tmp_path):
    columns = xyz_columns(np.zeros((4, 3))) | {"scalar_Classification": np.array([6, np.nan, 2.5, 300], np.float32)}
    assert classes_of(write_ply(tmp_path / "in.ply", columns)).tolist() == [6, 0, 0, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MESH.replace("property float z\n", ""), "have no z"),
        (MESH.replace("float z", "quad z"), "line 7"),
        (MESH[:80], "no end_header"),
        (MESH.replace("-2.25", "-2,25"), "vertex 2 should be 3 numbers"),
        (MESH[: MESH.index("651300")], "promises 2 points, and it holds 1"),
        (MESH.replace("element face 1\nproperty list uchar int vertex_indices\n", ""), "more than the 2 points"),
        (MESH.replace("ascii", "binary_little_endian").replace("vertex 2", "vertex 99"), "cut short"),
    ],
)
def test_bad_files_are_named(tmp_path, text, cause):
    with pytest.raises(BadFileError, match=cause):
        list(open_cloud(saved(tmp_path, text)).chunks())


@pytest.mark.parametrize("missing", [np.nan, -np.inf, -3.4e38])
def test_a_point_with_no_position_is_withheld_in_las(tmp_path, missing):
    xyz = np.vstack([XYZ, [missing, 1, 2]])
    source = write_ply(tmp_path / "in.ply", xyz_columns(xyz))
    assert tilelabel.label(source, tmp_path / "out.las").warnings[-1].endswith("and withheld: 1")
    las = laspy.read(tmp_path / "out.las")
    assert (list(las.withheld), las.xyz[:2]) == ([0, 0, 1], pytest.approx(XYZ, abs=1e-6))
    assert np.array_equal(las.ply0_x, xyz[:, 0], equal_nan=True)


def test_a_stray_point_at_the_origin_costs_las_no_digits(tmp_path):
    xyz = np.vstack([XYZ, [0, 0, 0]])
    las = laspy.read(rewrite(write_ply(tmp_path / "in.ply", xyz_columns(xyz)), tmp_path / "out.las", [1, 1, 1]))
    assert las.xyz == pytest.approx(xyz, abs=0.005)
    assert np.array_equal([las.ply0_x, las.ply1_y, las.ply2_z], xyz.T)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("faces_first", [False, True])
def test_lists_on_vertices_and_faces_are_kept(tmp_path, encoding, faces_first, monkeypatch):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 2)
    monkeypatch.setattr("tilelabel.formats.ply.lists._WINDOW_BYTES", 60)
    source, labels = write_mesh(tmp_path / "in.ply", encoding, 5, faces_first), [2, 6, 5, 9, 14]
    result = rewrite(source, tmp_path / "out.ply", labels)
    assert rewrite(result, tmp_path / "back.ply", np.ones(5)).read_bytes() == source.read_bytes()
    las = laspy.read(rewrite(rewrite(source, result, labels, [50] * 5), tmp_path / "out.las", classes_of(result)))
    assert (list(las.classification), list(las.confidence)) == (labels, [0.5] * 5)
    assert las.xyz == pytest.approx(np.outer(range(5), [1, 2, 3]))


def test_a_list_that_the_rows_leave_out_stays_last(tmp_path):
    text = MESH.replace("float z\n", "float z\nproperty list uchar int views\n")
    result = rewrite(saved(tmp_path, text), tmp_path / "out.ply", [2, 6])
    assert "classification\nproperty list" in result.read_text()
    assert classes_of(result).tolist() == [2, 6]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("old", "new"), [(b"vertex 9", b"vertex 7"), (b"face 2", b"face 3"), (b"vertex 9", b"vertex 10")]
)
def test_a_mesh_whose_rows_contradict_its_header_is_refused(tmp_path, encoding, old, new):
    source = write_mesh(tmp_path / "in.ply", encoding, 9)
    source.write_bytes(source.read_bytes().replace(old, new))
    with pytest.raises(BadFileError, match=r"cut short|holds more than"):
        classes_of(source)


@given(
    st.sampled_from(ENCODINGS),
    st.lists(st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]), max_size=5),
    st.integers(0, 2**32),
    st.sampled_from(["ply", "las", "laz"]),
)
def test_any_properties_in_any_order_survive(tmp_path, encoding, types, seed, suffix):
    rng = np.random.default_rng(seed)
    extras = {f"scalar_Field{n}": rng.uniform(0, 127, 20).astype(kind) for n, kind in enumerate(types)}
    xyz = XYZ[0] + rng.uniform(-500, 500, (20, 3))
    columns = extras | dict(zip("XyZ", xyz.T, strict=True))
    source = write_ply(tmp_path / "in.ply", {str(n): columns[n] for n in rng.permutation(list(columns))}, encoding)
    result = rewrite(source, tmp_path / f"out.{suffix}", labels := rng.integers(0, 256, 20))
    (chunk,), (records,) = open_cloud(result).chunks(), open_cloud(result).records()
    fields = records if suffix == "ply" else laspy.read(result)
    assert all(np.array_equal(fields[name], values) for name, values in extras.items())
    assert (chunk.xyz.T, list(chunk.classes)) == (pytest.approx(xyz, abs=1e-6), list(labels))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_class_that_is_no_code_stays_while_it_is_not_replaced(tmp_path, encoding):
    columns = xyz_columns(np.eye(3)) | {"classification": np.array([-1, 300, 5], "i2")}
    result = rewrite(write_ply(tmp_path / "in.ply", columns, encoding), tmp_path / "out.ply", [0, 6, 0])
    assert next(open_cloud(result).records())["classification"].tolist() == [-1, 6, 0]


@pytest.mark.parametrize(("name", "kept"), [("Classification", ["2"]), ("label", [])])
def test_only_a_classification_can_be_kept(tmp_path, name, kept):
    columns = {name: np.array([7, 2, 2], np.uint8), "withheld": np.array([0, 1, 0], np.uint8)}
    source = write_ply(tmp_path / "in.ply", xyz_columns(np.zeros((3, 3))) | columns)
    warnings = tilelabel.label(source, tmp_path / "out.ply").warnings
    assert [note[-1] for note in warnings if "kept their class" in note] == kept


def test_values_that_a_field_cannot_hold_survive_in_las(tmp_path):
    columns = {"red": np.array([0, 1], np.float32), "green": np.array([0.5, 1], np.float32), "time": XYZ[:, 1]}
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ) | columns, "ascii")
    source.write_text(source.read_text().replace("double time", "float time"))
    las = laspy.read(rewrite(source, tmp_path / "out.las", [1, 1]))
    assert [list(las[name]) for name in ("ply0_red", "ply1_green", "time")] == [list(v) for v in columns.values()]


def test_binary_rows_past_the_count_are_refused(tmp_path):
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ))
    source.write_bytes(source.read_bytes().replace(b"vertex 2", b"vertex 1"))
    with pytest.raises(BadFileError, match="holds more than"):
        classes_of(source)


@pytest.mark.parametrize(
    ("word", "value"), [("-nan(ind)", np.nan), ("1.#QNAN0", np.nan), ("-1.#IND", np.nan), ("-1.#INF00", -np.inf)]
)
def test_numbers_as_windows_spells_them(tmp_path, word, value):
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ) | {"classification": np.array([2, np.nan])}, "ascii")
    source.write_text(source.read_text().replace("nan", word))
    assert np.array_equal(next(open_cloud(source).records())["classification"], [2, value], equal_nan=True)
    assert rewrite(source, tmp_path / "out.ply", [6, 0]).read_text().endswith(f" {word}\n")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_names_with_spaces_or_given_twice(tmp_path, encoding):
    columns = {name: np.array([n, 9], "f4") for n, name in enumerate(["scalar_Scan Angle", "echo", "second"])}
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ) | columns, encoding)
    source.write_bytes(source.read_bytes().replace(b"second", b"echo"))
    las = laspy.read(rewrite(source, tmp_path / "out.las", [2, 6]))
    assert [las[name][0] for name in ("scalar_Scan_Angle", "echo", "echo_2")] == [0, 1, 2]
    assert (
        b"Scan Angle\nproperty float echo\nproperty float echo\n"
        in rewrite(source, tmp_path / "out.ply", [2, 6]).read_bytes()
    )


@pytest.mark.parametrize("name", ["header", "points", "scales", "offsets", "array"])
def test_a_name_that_laspy_uses_itself_is_changed_in_las(tmp_path, name):
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ) | {name: np.array([5, 6], "u1")})
    las = laspy.read(rewrite(source, tmp_path / "out.las", [2, 6]))
    assert list(las[f"ply0_{name}"]) == [5, 6]
