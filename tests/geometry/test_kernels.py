"""Each compiled kernel against a slow, plain computation."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from shapes import box, rectangle

from sgalign import Scene
from sgalign.aligner.clouds.prepared import cloud_of
from sgalign.geometry import icp
from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.frame import own_frame, read_only
from sgalign.geometry.grid import BLOCK_CELLS, address, grid_around
from sgalign.geometry.landing import land, make_landing
from sgalign.geometry.patches import exact_pose
from sgalign.geometry.rigid import make_pose, moved, random_pose, rmse_m, rotation_vectors, rotations_by, scaling
from sgalign.geometry.surface import nearest, neighbours
from sgalign.geometry.vectors import row
from sgalign.geometry.visibility import clearances
from sgalign.geometry.voxels import count_voxels, voxel_means, voxels_from_scene
from sgalign.synthetic import make_room, places, sensors
from sgalign.synthetic.solids import Form

VOXEL_M = 0.1


@lean_kernel
def _probe(surface, points, closest, counts, found):
    for i in range(len(points)):
        closest[i] = nearest(surface, row(points, i))
        counts[i] = neighbours(surface, row(points, i), 1, found[i])


@lean_kernel
def _land(landing, T, surface):
    land(landing, T, surface)


@lean_kernel
def _addresses(grid, points, addresses):
    for i in range(len(points)):
        addresses[i] = address(grid, row(points, i))


def probe(cloud, points):
    found = (
        np.empty(len(points), int),
        np.empty(len(points), int),
        np.empty((len(points), 256), int),
    )
    _probe(cloud.surface, points, *found)
    return found


@pytest.fixture(scope="module")
def room():
    return make_room(5)


@pytest.fixture(scope="module")
def cloud(room):
    return cloud_of(room, VOXEL_M)


def test_the_own_frame_is_the_principal_axes_whatever_the_strays(room):
    points = moved(random_pose(np.random.default_rng(0)), room.points)
    frame = own_frame(read_only(np.vstack([points, np.full((len(points) // 20, 3), 1e6)])))
    own = moved(frame.T_own_from_scene, points)
    np.testing.assert_allclose(own.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(np.cov(own.T), np.diag(np.linalg.eigvalsh(np.cov(points.T))[::-1]), atol=1e-6)
    np.testing.assert_allclose([frame.low, frame.high], [own.min(axis=0), own.max(axis=0)], atol=1e-6)


def test_points_share_an_address_exactly_when_they_share_a_cell():
    points = np.random.default_rng(0).normal(0, 6, (4000, 3))
    grid = grid_around(read_only(points), np.eye(4), points.min(axis=0), points.max(axis=0), 0)
    addresses = np.empty(len(points) + 1, np.int64)
    _addresses(grid, np.vstack([points, [1e6, 0, 0]]), addresses)
    cells = np.unique(np.floor(points - grid.corner), axis=0, return_inverse=True)[1].ravel()
    assert len(set(zip(cells, addresses, strict=False))) == len(set(cells)) == len(set(addresses[:-1])) < len(points)
    assert addresses[-1] not in addresses[:-1] and addresses[:-1].min() >= BLOCK_CELLS


def test_voxel_means_and_counts_are_those_of_a_group_by(room):
    frame = own_frame(room.points)
    means, nodes, counts = voxel_means(room.points, room.point_nodes, frame, VOXEL_M)
    own = moved(voxels_from_scene(frame, VOXEL_M), room.points)
    cells = np.floor(own - frame.low / VOXEL_M + 2.5)
    keys, groups, sizes = np.unique(
        np.column_stack([cells, room.point_nodes]), axis=0, return_inverse=True, return_counts=True
    )
    expected = np.column_stack([np.bincount(groups.ravel(), axis) / sizes for axis in own.T])
    gaps, rows = KDTree(expected).query(means)
    assert len(means) == len(keys) and gaps.max() < 1e-9
    assert (nodes == keys[rows, 3]).all() and (counts == sizes[rows]).all()
    occupied = len(np.unique(np.floor(own - frame.low / VOXEL_M), axis=0))
    assert count_voxels(room.points, frame, VOXEL_M) == pytest.approx(occupied, rel=0.02)


def test_look_ups_agree_with_a_kd_tree(cloud):
    points = cloud.surface.points[::7] + np.random.default_rng(0).normal(0, 1.5, cloud.surface.points[::7].shape)
    closest, counts, found = probe(cloud, points)
    tree = KDTree(cloud.surface.points)
    true_gaps = tree.query(points)[0]
    assert (closest[true_gaps < 1] >= 0).all() and (closest[true_gaps > 5.2] < 0).all()
    gaps = np.linalg.norm(cloud.surface.points[closest] - points, axis=1)
    assert (gaps - true_gaps)[closest >= 0].max() < 3**0.5
    for k in np.flatnonzero(true_gaps < 1):
        assert set(tree.query_ball_point(points[k], 1)) <= set(found[k, : counts[k]].tolist())


def test_normals_and_shapes_of_a_ball_a_plane_and_a_bush():
    rng = np.random.default_rng(0)
    ball = rng.normal(size=(20_000, 3))
    parts = [
        ball / np.linalg.norm(ball, axis=1, keepdims=True) * 0.5,
        rectangle(rng, (1, -2, 0), (4, 0, 0), (0, 4, 0)),
        rng.random((9000, 3)) - (3, 0, 0),
    ]
    cloud = cloud_of(Scene.from_points(np.vstack(parts), np.repeat([1, 2, 3], list(map(len, parts)))), VOXEL_M)
    surface, T = cloud.surface, cloud.T_voxels_from_scene
    on_ball, on_plane, in_bush = (surface.nodes == node for node in range(3))
    radial = surface.points[on_ball] - T[:3, 3]
    assert np.abs((surface.normals[on_ball] * radial).sum(axis=1) / np.linalg.norm(radial, axis=1)).min() > 0.97
    assert np.abs(surface.normals[on_plane] @ T[:3, 2] * VOXEL_M).min() > 0.999
    assert surface.plainness[on_ball].mean() < 0.05 and np.median(surface.plainness[on_plane]) == 1
    assert np.median(surface.flatness[in_bush]) < 0.4 < 0.9 < np.median(surface.flatness[on_plane])
    assert surface.roughness[on_plane].max() < 1e-3 < 0.3 < np.median(surface.roughness[in_bush])


@pytest.mark.parametrize("given", [True, False])
def test_space_is_empty_up_to_the_walls_of_a_room(given):
    rng = np.random.default_rng(0)
    walls = np.vstack([box(rng, (-3, -2.5, -2), (6, 5, 4)), rectangle(rng, (-3, -2.5, -2), (6, 0, 0), (0, 5, 0))])
    viewpoint = np.array([0.8, -0.5, 0.3]) * given
    cloud = cloud_of(Scene.from_points(walls, viewpoints=viewpoint if given else None), VOXEL_M)
    assert np.linalg.norm(cloud.seen.viewpoints[1] - moved(cloud.T_voxels_from_scene, viewpoint)) < (
        1e-9 if given else 5
    )
    assert (((cloud.seen.viewpoints[1] - cloud.surface.points) * cloud.surface.normals).sum(axis=1) >= 0).all()
    rays = walls[::100] - viewpoint
    for share in (0.5, 1.3):
        found = clearances(cloud.seen, moved(cloud.T_voxels_from_scene, viewpoint + share * rays))
        errors = found - (1 - share) * np.linalg.norm(rays, axis=1) / VOXEL_M
        assert np.percentile(np.abs(errors), 90) < 3


def test_a_raw_lidar_scan_gives_away_its_sensor_and_a_room_does_not(cloud):
    rng = np.random.default_rng(1)
    street = places.make_street(rng)
    scan = cloud_of(street.scan(street.walk[60], sensors.spinning_lidar(64), 80, rng), 1.0)
    assert scan.seen.single_stop and not cloud.seen.single_stop
    assert np.linalg.norm(scan.seen.viewpoints[1] - moved(scan.T_voxels_from_scene, street.walk[60])) < 2


def test_a_one_sided_scan_is_seen_from_its_open_side():
    rng = np.random.default_rng(0)
    corner = np.vstack(
        [rectangle(rng, (0, 0, 0), u, v) for u, v in zip(2 * np.eye(3), 2 * np.roll(np.eye(3), 1, 0), strict=True)]
    )
    cloud = cloud_of(Scene.from_points(corner), VOXEL_M)
    assert (moved(np.linalg.inv(cloud.T_voxels_from_scene), cloud.seen.viewpoints[1]) > 1.2).all()


def test_a_step_is_the_damped_least_squares_twist():
    rng = np.random.default_rng(0)
    rows, damping, pivot = (
        rng.normal(size=(40, 8)) * ([1] * 7 + [1e-4]),
        icp.make_damping(stretch=True),
        rng.normal(size=3),
    )
    twist = np.linalg.solve(rows[:, :7].T @ rows[:, :7] + damping, rows[:, :7].T @ rows[:, 7])
    start = random_pose(rng)
    T = start.copy()
    icp.take_step(np.triu(rows.T @ rows), damping, T, tuple(pivot))
    np.testing.assert_allclose(
        T[:3, :3], np.exp(twist[6]) * Rotation.from_rotvec(twist[:3]).as_matrix() @ start[:3, :3], atol=1e-12
    )
    np.testing.assert_allclose(moved(T, pivot), moved(start, pivot) + twist[3:6], atol=1e-12)


@pytest.mark.parametrize("scale", [1.0, 1.04])
def test_icp_returns_from_nearby_and_stretches_only_if_allowed(cloud, scale):
    surface, rows = cloud.surface, cloud.sample(800)
    start = make_pose(rotations_by(np.array([[0.02, -0.01, 0.03]]))[0], np.array([0.8, -0.5, 0.4])) @ scaling(scale)
    rigid, stretched = (
        icp.refine(surface, rows, surface, start[None], np.full(12, 1.0), icp.make_damping(free))[0]
        for free in (False, True)
    )
    assert np.linalg.det(rigid) == pytest.approx(scale**3, rel=1e-9)
    assert rmse_m(stretched, np.eye(4), surface.points) < 0.15


def test_a_landing_is_the_pose_applied_and_the_nearest_surfels(cloud):
    surface, rows = cloud.surface, cloud.sample(500)
    T = make_pose(rotations_by(np.array([[0.2, -0.1, 0.3]]))[0], np.array([3.0, -2, 1])) @ scaling(1.2)
    landing = make_landing(surface, rows)
    _land(landing, T, surface)
    points, hit = moved(T, surface.points[rows]), landing.partners >= 0
    np.testing.assert_allclose(
        landing.placed.T, np.hstack([points, surface.normals[rows] @ T[:3, :3].T / 1.2]), atol=1e-4
    )
    assert 0.1 < hit.mean() < 0.9 and np.mean(landing.partners == probe(cloud, points)[0]) > 0.99
    assert (np.hstack([surface.points, surface.normals])[landing.partners] == landing.theirs.T)[hit].all()
    for lost in (np.nan, np.inf, -1e30):
        _land(landing, make_pose(translation=np.full(3, lost)), surface)
        assert (landing.partners == -1).all()


def test_the_finish_is_far_finer_than_a_voxel_and_knows_how_fine(room):
    rng, squared_sigmas = np.random.default_rng(0), []
    for _ in range(6):
        halves = np.array_split(rng.permutation(room.points + rng.normal(0, 0.01, room.points.shape)), 2)
        ref = cloud_of(Scene.from_points(halves[1]), 2 * VOXEL_M)
        start = make_pose(rotations_by(rng.normal(0, 0.005, (1, 3)))[0], rng.normal(0, 0.15, 3))
        T, H, _ = exact_pose(halves, (ref.T_voxels_from_scene,) * 2, ref.surface, start, icp.RIGID)
        twist = np.append(rotation_vectors(T[None, :3, :3]), T[:3, 3])
        squared_sigmas.append(twist @ H[:6, :6] @ twist)
        assert rmse_m(T, np.eye(4), ref.surface.points) < 0.015
    assert 0.5 < np.median(squared_sigmas) < 12


def test_a_walk_is_seen_from_within():
    rng = np.random.default_rng(0)
    garage = places.Place()
    for z in (0, 2.6):
        garage.add("slab", Form.BOX, (0, 0, z), (200, 16, 0.2))
    for x, y in rng.uniform((-25, 4), (25, 6), (30, 2)) * rng.choice([-1, 1], (30, 2)):
        garage.add("car", Form.BOX, (x, y, 0.7), (1.8, 4, 1.4))
    stops = np.linspace((-10, 0, 1.5), (10, 0, 1.5), 6)
    cloud = cloud_of(garage.scan(stops, sensors.all_round(6000, rng), 12, rng), 0.6)
    _, y, z = moved(np.linalg.inv(cloud.T_voxels_from_scene), cloud.seen.viewpoints[1])
    assert abs(y) < 2 and 0.3 < z < 2.4


def test_rotation_vectors_agree_with_scipy():
    turns = Rotation.random(50, 0)
    np.testing.assert_allclose(rotations_by(turns.as_rotvec()), turns.as_matrix(), atol=1e-12)
    np.testing.assert_allclose(rotation_vectors(turns.as_matrix()), turns.as_rotvec(), atol=1e-9)
