import numpy as np
import pytest

from sgalign.synthetic import camera_sweep, degrading, make_room, object_map
from sgalign.synthetic.cutting import Excerpt, sampled, sweeps

ROOM = make_room(5, points_per_m2=150)
BY_SHARE = [
    degrading.move_objects,
    degrading.remove_objects,
    degrading.miss_objects,
    degrading.mislabel_objects,
    degrading.miss_relations,
    degrading.mislabel_relations,
    degrading.split_objects,
    degrading.merge_objects,
]


def degraded(degrade, amount, scene=ROOM):
    return degrade(Excerpt.of(scene), amount, np.random.default_rng(0))


def test_sweeps_start_afresh_at_the_coverage_and_a_sample_remembers_its_rows():
    *complete, _ = found = list(sweeps(ROOM.points, camera_sweep(ROOM.points, 0), 0.2))
    assert complete and all(0.2 <= seen.mean() < 0.45 for seen, _ in complete)
    assert sum(len(positions) for _, positions in found) == 30
    part = sampled(Excerpt.of(ROOM), complete[0][0], np.random.default_rng(0), 0.5)
    assert len(part.rows) == np.ceil(complete[0][0].sum() / 2)
    assert np.array_equal(part.scene.points, ROOM.points[part.rows])
    assert np.array_equal(part.scene.instance_ids, ROOM.instance_ids[part.rows])


@pytest.mark.parametrize("scene", [ROOM, object_map(ROOM)], ids=["cloud", "objects"])
@pytest.mark.parametrize("degrade", BY_SHARE)
def test_every_vertex_keeps_its_true_identity_and_a_share_of_0_changes_nothing(degrade, scene):
    found = degraded(degrade, 0.3, scene)
    for node, row in zip(found.scene.vertex_nodes[::7], found.rows[::7], strict=True):
        assert node < 0 or scene.ids[scene.vertex_nodes[row]] in found.identities[found.scene.ids[node]]
    same = degraded(degrade, 0, scene).scene
    assert (same.ids, same.labels, same.relations) == (scene.ids, scene.labels, scene.relations)


def test_noise_is_rough_and_drift_is_smooth():
    assert (degraded(degrading.add_noise, 0.02).scene.points - ROOM.points).std() == pytest.approx(0.02, rel=0.05)
    bent = degraded(degrading.add_drift, 0.02).scene.points - ROOM.points
    near = np.linalg.norm(ROOM.points - ROOM.points[0], axis=1) < 0.2
    assert 0.015 < np.abs(bent).max() <= 0.02 and np.abs(bent[near] - bent[0]).max() < 0.01


def test_only_small_objects_move_or_go_and_they_move_rigidly_on_the_level():
    after = degraded(degrading.move_objects, 1).scene
    shifted = {ROOM.ids[row] for row in np.flatnonzero(np.abs(after.centres - ROOM.centres).max(axis=1) > 1e-6)}
    assert shifted == set(ROOM.ids) - set(degraded(degrading.remove_objects, 1).scene.ids)
    assert shifted and not {"floor", "wall"} & {ROOM.labels[node] for node in shifted}
    assert np.array_equal(after.points[:, 2], ROOM.points[:, 2])
    before, now = (scene.points[scene.instance_ids == min(shifted)] for scene in (ROOM, after))
    assert np.linalg.norm(now - now[0], axis=1) == pytest.approx(np.linalg.norm(before - before[0], axis=1))
