"""Any sensor and any size, with no settings."""

import numpy as np
import pytest
from shapes import error_m

from sgalign import Scene, Settings, align, load, mosaic, save
from sgalign.geometry.rigid import inverse, make_pose, rmse_m, rotation_vectors, scaling
from sgalign.synthetic import disguise, make_pair, places, sensors
from sgalign.synthetic.solids import Form, Place


def bare(scene):
    return Scene.from_points(scene.points)


def aligned(a, b, noise_m, **options):
    src, ref = disguise(bare(a), 1, noise_m), disguise(bare(b), 2, noise_m)
    found = align(src.scene, ref.scene, **options)
    return found, error_m(found, ref.T_from(src), src.scene), ref.T_from(src)


def looked_at(place, eye, rng, field_deg=32, width=200):
    return place.scan(eye, sensors.depth_camera(-np.array(eye), field_deg, width), 10 * np.linalg.norm(eye), rng)


def lidar(street, stop, rng):
    return street.scan(street.walk[stop], sensors.spinning_lidar(64), 80, rng)


@pytest.fixture
def rng():
    return np.random.default_rng(4)


@pytest.mark.parametrize("factor", [0.001, 0.03, 40.0, 3000.0])
def test_the_size_of_a_scene_does_not_matter(factor):
    pair = make_pair(1)
    src, ref = (scene.transformed(scaling(factor)) for scene in (pair.src, pair.ref))
    found = align(src, ref)
    assert error_m(found, scaling(factor) @ pair.T_ref_from_src @ scaling(1 / factor), src) < 0.01 * factor
    assert 0.05 < found.resolution_m / factor < 0.25


def test_a_given_voxel_size_is_obeyed():
    pair = make_pair(1)
    assert align(pair.src, pair.ref, settings=Settings(voxel_m=0.123)).resolution_m == pytest.approx(0.123)
    assert "lower voxel_m" in align(bare(pair.src), pair.ref, settings=Settings(voxel_m=3)).reason


def test_a_small_figure(rng):
    figure = places.make_figure(rng)
    assert aligned(looked_at(figure, (0.6, 0, 0.1), rng), looked_at(figure, (0.5, 0.35, 0.1), rng), 0.0003)[1] < 0.002


def test_a_thing_is_found_on_a_table(rng):
    figure, table = places.make_figure(rng), Place()
    table.include(figure, np.eye(4))
    table.add("table", Form.BOX, (0, 0, -0.12), (1.2, 1, 0.04))
    table.add("box", Form.BOX, (0.1, 0.3, 0), (0.1, 0.15, 0.2))
    assert (
        aligned(looked_at(figure, (0.5, 0.1, 0.3), rng), looked_at(table, (0.6, 0, 0.4), rng, 65, 320), 0.0005)[1]
        < 0.003
    )


def test_views_from_a_turntable_make_one_mosaic(rng):
    figure = places.make_figure(rng)
    eyes = [(0.6 * np.cos(turn), 0.6 * np.sin(turn), 0.15) for turn in np.arange(8) * np.pi / 4]
    views = [disguise(bare(looked_at(figure, eye, rng)), k, 0.0003) for k, eye in enumerate(eyes)]
    found = mosaic([view.scene for view in views], workers=1)
    assert len(found.components) == 1
    assert rmse_m(inverse(found.poses[0]) @ found.poses[4], views[0].T_from(views[4]), views[4].scene.points) < 0.003


@pytest.mark.parametrize("gap", [1, 20])
def test_raw_lidar_scans_with_rows_of_zeros(rng, gap):
    street = places.make_street(rng)
    scans = [lidar(street, stop, rng) for stop in (60, 60 + gap)]
    scans = [
        Scene.from_points(np.vstack([scan.points, np.tile(street.walk[stop], (5000, 1))]))
        for scan, stop in zip(scans, (60, 60 + gap), strict=True)
    ]
    assert aligned(*scans, 0.02)[1] < 0.1


def test_thinned_lidar_scans_get_an_honest_information_matrix():
    squared_sigmas = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        street = places.make_street(rng)
        found, error, truth = aligned(
            *(Scene.from_points(rng.permutation(lidar(street, stop, rng).points)[:12_000]) for stop in (60, 68)), 0.02
        )
        assert error < 0.2
        slip = inverse(found.T_ref_from_src) @ truth
        twist = np.append(rotation_vectors(slip[None, :3, :3]), slip[:3, 3])
        squared_sigmas.append(twist @ found.information @ twist)
    assert np.median(squared_sigmas) > 0.01 and max(squared_sigmas) < 22  # chi-squared's 99.9th percentile


def test_scans_of_different_streets_get_no_pose():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        assert aligned(*(lidar(places.make_street(rng), 70, rng) for _ in "ab"), 0.02)[0].T_ref_from_src is None


def test_one_scan_in_a_fused_map(rng):
    street = places.make_street(rng)
    fused = street.scan(street.walk[::10], sensors.spinning_lidar(16, -20, 15, 500), 50, rng)
    assert aligned(street.scan(street.walk[73], sensors.spinning_lidar(32), 70, rng), fused, 0.02)[1] < 0.1


def test_a_plot_in_a_forest_seen_from_the_air(rng):
    forest = places.make_forest(rng)

    def flight(x, width_m, count):
        rays = np.column_stack([rng.uniform(-0.5, 0.5, (count, 2)) * width_m / 400, -np.ones(count)])
        return forest.scan((x, 0, 400), rays / np.linalg.norm(rays, axis=1, keepdims=True), 500, rng)

    assert aligned(flight(10, 45, 4500), flight(0, 80, 18_000), 0.05)[1] < 0.5


@pytest.mark.parametrize("seed", [0, 2])
def test_a_scan_and_its_model_with_hidden_faces(seed):
    rng = np.random.default_rng(seed)
    machine = places.make_machine(rng)
    assert aligned(looked_at(machine, (14, 12, 9), rng, width=300), machine.model(50_000, rng), 0.005)[1] < 0.03


def test_a_scan_and_a_coarse_mesh(rng, tmp_path):
    boxes, corners = Place(), np.indices((2, 2, 2)).reshape(3, -1).T * 2.0 - 1
    for _ in range(8):
        boxes.add("part", Form.BOX, rng.normal(0, (1.5, 1, 0.5)), rng.uniform(0.5, 2.5, 3))
    quads = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    elements = ["element vertex 64", *(f"property float {axis}" for axis in "xyz"), "element face 48"]
    header = "\n".join(["ply", "format ascii 1.0", *elements, "property list uchar int vertex_indices", "end_header"])
    vertices = [
        " ".join(map(str, solid.T_place_from_unit[:3] @ [*corner, 1])) for solid in boxes.solids for corner in corners
    ]
    faces = ["4 " + " ".join(str(8 * k + index) for index in quad) for k in range(8) for quad in quads]
    (tmp_path / "model.ply").write_text("\n".join([header, *vertices, *faces, ""]))
    save(bare(looked_at(boxes, (14, 12, 9), rng, width=300)), tmp_path / "scan.ply")
    scan = load(tmp_path / "scan.ply")
    assert error_m(align(scan, load(tmp_path / "model.ply")), make_pose(), scan) < 0.03


def test_the_sparse_side_is_named():
    pair = make_pair(1)
    few = Scene.from_points(pair.src.points[:100])
    assert "the source is too sparse" in align(few, pair.ref).reason
    assert "the reference is too sparse" in align(pair.ref, few).reason
