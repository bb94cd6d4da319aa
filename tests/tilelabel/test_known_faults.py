"""What users of other classifiers have reported, one kind to a test.

Native crashes are in test_crashes for Python and the command, and in test_worker for the service.
"""

import shutil
import tracemalloc

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList

import tilelabel
from model_export.simulation.simulator import ORIGIN, simulate
from tests.support.clouds import (
    classes_of,
    geokeys,
    make_las,
    merged,
    without_chunk_table,
    wkt,
    write_copc,
    write_las,
    write_ply,
    xyz_columns,
)
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats.las.layout import VLR_COUNT
from tilelabel.formats.opening import open_cloud
from tilelabel.geometry.attributes import as_channels

US_FOOT = 1200 / 3937


@pytest.fixture(scope="module")
def scan():
    return simulate(size=50, density=6, seed=1)


@pytest.fixture
def run(tmp_path):
    """Labels a LasData or a path, and gives the result as laspy reads it, and the report."""

    def label(source, name="out.las", **options):
        if isinstance(source, laspy.LasData):
            source.write(source := tmp_path / "in.las")
        report = tilelabel.label(source, tmp_path / name, **options)
        return laspy.read(tmp_path / name), report

    return label


@pytest.fixture(scope="module")
def plain(scan, tmp_path_factory):
    """The scan's labels, from its coordinates in metres alone."""
    folder = tmp_path_factory.mktemp("plain")
    tilelabel.label(write_las(folder / "in.las", scan.xyz), folder / "out.las")
    return classes_of(folder / "out.las")


def agreement(result, labels):
    return (merged(np.array(result.classification))[: len(labels)] == merged(labels)).mean()


def test_no_banding_far_from_the_origin(scan, plain, run, bundle):
    las = make_las(scan.xyz + bundle.card.preprocessing.block_size * np.array([20_000, 20_000, 0]))
    result, _ = run(las)
    assert np.array_equal([result.X, result.Y, result.Z], [las.X, las.Y, las.Z])
    assert agreement(result, plain) > 0.999


@pytest.mark.parametrize(("kind", "warnings"), [("f4", 1), ("f8", 0)])
def test_ply_coordinates_are_read_as_doubles_and_floats_too_large_get_a_warning(tmp_path, run, kind, warnings):
    xyz = np.array([[651_234.567, 6_861_234.891, 35.125]]).astype(kind)
    result, report = run(write_ply(tmp_path / "in.ply", dict(zip("xyz", xyz.T, strict=True))))
    assert result.xyz == pytest.approx(xyz.astype(float), abs=1e-6)
    assert sum("too large to hold centimetres" in note for note in report.warnings) == warnings


def test_feet_get_the_labels_of_metres(scan, plain, run):
    result, _ = run(make_las(scan.xyz / US_FOOT, scale=1e-5, vlrs=[wkt(2263)]))
    assert (result.classification == plain).mean() > 0.99


def test_a_vertical_crs_in_geotiff_keys_is_used_and_reported(scan, plain, run):
    result, report = run(make_las(scan.xyz / [1, 1, US_FOOT], scale=1e-5, vlrs=[geokeys({3072: 32632, 4096: 6360})]))
    assert (report.vertical_unit.name, report.vertical_unit.source) == (
        "US survey foot",
        "EPSG:6360 in GeoTIFF key 4096",
    )
    assert agreement(result, plain) > 0.99


def test_a_geographic_key_on_projected_points_is_overruled(scan, plain, run):
    las = make_las(scan.xyz, vlrs=[geokeys({2048: 4326})])
    assert agreement(run(las)[0], plain) == 1
    assert run(las, crs="EPSG:2263")[1].horizontal_unit.name == "US survey foot"


def test_degrees_are_labelled_and_come_back_as_degrees(scan, plain, run):
    las = make_las(
        (scan.xyz - ORIGIN) / [111_195 / 2, 111_195, 1] + [-150, 60, 0], scale=[1e-8, 1e-8, 0.001], vlrs=[wkt(4326)]
    )
    result, _ = run(las)
    assert np.array_equal(result.xyz, las.xyz)
    assert agreement(result, plain) > 0.95


@pytest.mark.parametrize("crs", [None, 2975])
def test_a_crs_is_neither_lost_nor_forced(run, crs):
    found = run(make_las(np.eye(3), vlrs=[wkt(crs)] if crs else []))[0].header.parse_crs()
    assert (found and found.to_epsg()) == crs


@pytest.mark.parametrize("count", [1, 2, 11])
def test_a_tile_smaller_than_a_neighbourhood(scan, run, count):
    assert np.count_nonzero(run(make_las(scan.xyz[:count]))[0].classification) == count


def test_empty_blocks_and_an_empty_file(run):
    assert np.all(run(make_las([[0, 0, 0], [5000, 5000, 0]]))[0].classification)
    result, report = run(make_las(np.zeros((0, 3))))
    assert (len(result.points), report.warnings) == (0, ["the file holds no points"])


def test_duplicates_are_kept_and_labelled_alike(scan, run):
    labels = np.array(run(make_las(np.vstack([scan.xyz, scan.xyz[::3]])))[0].classification)
    assert np.array_equal(labels[len(scan.xyz) :], labels[: len(scan.xyz) : 3])


def test_labels_are_as_good_on_a_block_border_as_inside_a_block(scan, run):
    centred = scan.xyz - ORIGIN - [25, 25, 0]
    near_border = np.abs(centred[:, :2]).min(1) < 4
    on_border, inside = (
        (merged(np.array(run(make_las(centred + np.array([at, at, 0])))[0].classification)) == merged(scan.classes))[
            near_border
        ]
        for at in (0, 96)
    )
    assert on_border.mean() > inside.mean() - 0.01


def test_tiling_loses_no_point_and_keeps_their_order(run, monkeypatch):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 700)
    las = make_las(np.random.default_rng(0).uniform(-200, [200, 200, -190], (3000, 3)))
    assert np.array_equal(run(las, "out.laz")[0].xyz, las.xyz)


def test_every_point_of_a_voxel_gets_a_label(run):
    result, _ = run(make_las(np.random.default_rng(0).uniform(0, 0.5, (5000, 3))), confidence=True)
    assert np.count_nonzero(result.confidence) == np.count_nonzero(result.classification) == 5000


@pytest.mark.parametrize("stage", ["infer", "stitch"])
def test_memory_follows_the_block_and_not_the_file(scan, plain, tmp_path, monkeypatch, stage):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 5000)
    monkeypatch.setenv("TILELABEL_MEMORY_MB", "1")

    def peak(copies):
        xyz, peaks = np.vstack([scan.xyz + np.array([960 * n, 0, 0]) for n in range(copies)]), []

        def note(now, percent):
            peaks.extend([tracemalloc.get_traced_memory()[1]] * (now == stage))
            tracemalloc.reset_peak()

        source = write_las(tmp_path / "in.las", xyz)
        tracemalloc.start()
        try:
            tilelabel.label(source, tmp_path / "out.las", on_progress=note)
        finally:
            tracemalloc.stop()
        return max(peaks[1:])

    # Holding every point's class scores would take 36 bytes each, and its record 30.
    assert peak(8) - peak(2) < 15 * 6 * len(scan.xyz)


def test_laszip_is_read_in_bounded_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 4000)
    classes = np.arange(25_000) % 31
    source = without_chunk_table(
        write_las(tmp_path / "in.laz", np.random.default_rng(0).uniform(0, 9, (25_000, 3)), classes=classes)
    )
    assert max(len(records) for records in open_cloud(source).records()) == 4000
    assert np.array_equal(classes_of(source), classes)


@pytest.mark.parametrize("voting", ["blocks", "potential"])
def test_voting_ends_and_reports_its_progress(scan, run, voting):
    seen = []
    run(make_las(scan.xyz), votes=2, voting=voting, on_progress=lambda stage, percent: seen.append(percent))
    assert (np.diff(seen) > -1e-9).all()
    assert seen[-1] == pytest.approx(100)


def test_one_pass_by_default_and_times_for_every_stage(scan, plain, run):
    result, report = run(make_las(scan.xyz), votes=1)
    assert np.array_equal(result.classification, plain)
    assert list(report.seconds) == ["inspect", "tile", "infer", "stitch"]


def test_copc_is_written_back_as_copc(tmp_path, run):
    result, _ = run(write_copc(tmp_path / "in.copc.laz"), "out.copc.laz")
    with laspy.CopcReader.open(tmp_path / "out.copc.laz") as reader:
        assert np.array_equal(reader.query(level=0).classification, result.classification[:70])


@pytest.mark.parametrize("name", ["out.copc.laz", "absent/out.las", "in.las"])
def test_an_output_that_cannot_be_written_fails_before_the_model_runs(run, name):
    stages = set()
    with pytest.raises(tilelabel.TilelabelError):
        run(make_las(np.eye(3), point_format=9), name, on_progress=lambda stage, percent: stages.add(stage))
    assert stages == {"inspect"}


def test_nine_vlrs_and_evlrs_stay_nine(run):
    records = [laspy.VLR("vendor", number % 3, "", bytes([number]) * number) for number in range(9)]
    las = make_las(np.eye(3), vlrs=records)
    las.evlrs = VLRList(records)
    result, _ = run(las, "out.laz")
    assert list(result.vlrs) == list(result.evlrs) == records


def test_extra_bytes_described_in_an_evlr_join_ours_in_one_vlr(tmp_path, run):
    las = make_las(np.eye(3))
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "u2"))
    las.echo, las.evlrs = [1, 2, 300], VLRList(las.vlrs)
    las.write(tmp_path / "both.las")
    VLR_COUNT.set(data := bytearray((tmp_path / "both.las").read_bytes()), 0)
    (tmp_path / "in.las").write_bytes(data)
    result, _ = run(tmp_path / "in.las", confidence=True)
    assert (list(result.echo), np.all(np.array(result.confidence))) == ([1, 2, 300], True)
    assert [record.record_id for record in (*result.vlrs, *result.evlrs)] == [4, 7]  # 7 is "superseded"


def test_codes_above_31_go_by_point_format_and_not_by_version(run):
    assert list(run(make_las(np.eye(3), 65, point_format=6), keep_classes=65)[0].classification) == [65] * 3
    with pytest.raises(BadOptionError, match=r"point format 3 .* cannot hold class 65"):
        run(make_las(np.eye(3), point_format=3), map_classes="6:65")


def test_a_class_map_is_checked_before_any_work(run):
    stages = set()
    with pytest.raises(BadOptionError, match="within 0 to 31"):
        run(make_las(np.eye(3), point_format=1), map_classes="14:32", on_progress=lambda stage, _: stages.add(stage))
    assert stages == {"inspect"}


def test_flags_survive_in_old_formats_and_withheld_points_are_not_seen(scan, plain, run):
    las = make_las(np.vstack([scan.xyz, scan.xyz[::2] + np.array([0, 0, 1])]), 20, point_format=1)
    numbers = np.arange(len(las.points))
    las.synthetic, las.key_point, las.withheld = numbers % 2, numbers % 3 == 0, numbers >= len(plain)
    result, _ = run(las)
    assert all(np.array_equal(result[flag], las[flag]) for flag in ("synthetic", "key_point", "withheld"))
    assert np.array_equal(result.classification, np.pad(plain, (0, len(numbers) - len(plain)), constant_values=20))


def test_a_missing_attribute_is_named_only_by_a_model_that_reads_it(tmp_path, run, bundle):
    las, coloured = make_las(np.eye(3), point_format=0), shutil.copytree(bundle.folder, tmp_path / "coloured")
    settings = bundle.card.preprocessing.model_copy(update={"attributes": ("colour",)})
    (coloured / "card.json").write_text(bundle.card.model_copy(update={"preprocessing": settings}).model_dump_json())
    assert run(las)[1].points == 3
    with pytest.raises(BadFileError, match="has no colour"):
        run(las, model=coloured)


def test_8_bit_colour_in_16_bit_fields_means_the_same_and_is_left_alone(tmp_path, run, bundle):
    settings, channels = bundle.card.preprocessing.model_copy(update={"attributes": ("colour",)}), []
    for factor in (1, 257):
        las = make_las(np.eye(3), point_format=2)
        las.red, las.green, las.blue = colours = np.array([[255, 10, 0], [128, 20, 0], [0, 30, 0]]) * factor
        result, _ = run(las)
        assert np.array_equal([result.red, result.green, result.blue], colours)
        channels.append(as_channels(next(open_cloud(tmp_path / "in.las").chunks(["colour"])).attributes, 3, settings))
    assert np.array_equal(*channels)


@pytest.mark.parametrize("factor", [1, 256])
def test_the_range_of_intensity_changes_no_label(scan, plain, run, factor):
    las = make_las(scan.xyz)
    las.intensity = np.arange(len(plain)) % 256 * factor
    assert np.array_equal(run(las)[0].classification, plain)


def test_unset_return_numbers_are_single_returns(scan, plain, run):
    las = make_las(scan.xyz)
    las.return_number[:] = las.number_of_returns[:] = 1
    assert np.array_equal(run(las)[0].classification, plain)


def test_outliers_become_noise_and_not_the_ground(scan, plain, run):
    outliers = scan.xyz[scan.classes == 2][::100].copy()
    outliers[:, 2] -= np.random.default_rng(0).uniform(8, 300, len(outliers))
    result, _ = run(make_las(np.vstack([scan.xyz, outliers])))
    assert set(result.classification[len(plain) :]) == {7}
    assert agreement(result, plain) > 0.999


def test_both_noise_classes_are_kept_and_not_seen(scan, plain, run):
    noise_classes = np.resize([7, 18], len(scan.xyz[::2]))
    las = make_las(np.vstack([scan.xyz, scan.xyz[::2] - np.array([0, 0, 1])]), np.pad(noise_classes, (len(plain), 0)))
    assert np.array_equal(run(las)[0].classification, np.concatenate([plain, noise_classes]))


@pytest.mark.parametrize(("name", "binding"), [("scalar_Intensity", None), ("amplitude", "Intensity=AMPLITUDE")])
def test_ply_fields_match_loosely_or_as_bound(tmp_path, run, name, binding):
    source = write_ply(tmp_path / "in.ply", xyz_columns(np.eye(3)) | {name: np.array([5, 6, 7], "f4")})
    assert list(run(source, ply_fields=binding)[0].intensity) == [5, 6, 7]
    with pytest.raises(BadFileError, match="ply_fields names 'height'"):
        run(source, ply_fields="z:height")


def test_ply_labels_saved_as_floats_are_scored_unless_they_are_nan(tmp_path, run):
    columns = xyz_columns(np.eye(3)) | {"scalar_label": np.array([6, np.nan, 2], "f4")}
    _, report = run(write_ply(tmp_path / "in.ply", columns), evaluate=True)
    assert {row.code for row in report.evaluation.classes if row.reference_points} == {2, 6}
