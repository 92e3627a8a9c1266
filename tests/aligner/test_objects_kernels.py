"""The parts of the object stages, each against a slow and plain oracle."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from shapes import forest, objects_at

from sgalign import Scene, Settings
from sgalign.aligner.affinity import node_affinity
from sgalign.aligner.hints import NO_HINTS, checked_hints
from sgalign.aligner.objects import neighbours
from sgalign.aligner.objects.chance import Noise, shift_density
from sgalign.aligner.objects.evidence import NOISES, SHARES, TRUSTS, evidence_for
from sgalign.aligner.objects.growing import NO_UP, seed_poses
from sgalign.aligner.objects.layout import layout_of
from sgalign.aligner.objects.pairing import SEARCH_TRUST, SHIFT_PER_GROWTH, USUAL
from sgalign.aligner.objects.repeats import repeats_of
from sgalign.aligner.objects.stages import OBJECTS
from sgalign.geometry.rigid import fit_pose, make_pose, moved, random_pose, rmse_m, rotations_by, scale_of, scaling
from sgalign.synthetic.sites import Design, make_site

NUDGE = make_pose(rotations_by(np.array([[0.01, -0.01, 0.02]]))[0], np.array([0.6, -0.5, 0.4]))


def level_of(src, ref, settings=None):
    settings = settings or Settings()
    *_, level = OBJECTS.prepare(src, ref, node_affinity(src, ref, settings), NO_HINTS, settings)
    return level


def noisy_copy(scene, rng, noise_m):
    return objects_at(scene.centres + rng.normal(0, noise_m, scene.centres.shape), "tree")


@pytest.mark.parametrize("most_swept", [10, 10_000])
def test_nearest_neighbours(most_swept, monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_SWEPT", most_swept)
    centres = np.random.default_rng(0).normal(size=(200, 3)) * [5, 3, 1]
    centres = centres[np.argsort(centres[:, 0])]
    found, distances = neighbours.nearest_neighbours(centres, 7)
    np.testing.assert_array_equal(found, cdist(centres, centres).argsort(axis=1)[:, 1:8])
    np.testing.assert_allclose(distances, np.sort(cdist(centres, centres), axis=1)[:, 1:8])


@pytest.mark.parametrize("wild", [0, 1])
def test_the_shift_density_has_mass_one_and_the_stated_median(wild):
    def shell(radius):
        return 4 * np.pi * radius**2 * shift_density(Noise(0.6, 0.6, wild), radius**2, 0, 0.8**2)

    assert quad(shell, 0, np.inf)[0] == pytest.approx(1)
    assert quad(shell, 0, 1)[0] == pytest.approx(0.5, abs=0.005)


def test_each_object_gets_its_likeliest_partner_within_reach():
    rng = np.random.default_rng(0)

    def scene(count):
        centres = np.vstack([rng.uniform(0, [40, 30, 3], (count - 2, 3)), [[9e3, 0, 0], [9e3, 1, 0]]])
        labels = dict(enumerate(rng.choice(list("abc"), count)))
        return Scene.from_objects(range(count), centres, labels, sizes=rng.uniform(0.5, 2, (count, 3)))

    level = level_of(scene(150), scene(200))
    pairing, T, src, ref = level.pairings[0], level.own_poses(np.eye(4)), level.src.sites, level.ref.sites
    distances = cdist(moved(T, src.centres), ref.centres)
    alike = SEARCH_TRUST * pairing.surprise.table + 1 - SEARCH_TRUST
    likelihoods = alike * shift_density(USUAL, distances**2, 0, (SHIFT_PER_GROWTH * cdist(src.boxes, ref.boxes)) ** 2)
    likelihoods[distances > ref.reach] = 0
    expected = np.where(likelihoods.any(axis=1), likelihoods.argmax(axis=1), -1)
    np.testing.assert_array_equal(pairing.pairs(T[None], np.arange(150)).partners[0], expected)
    assert expected[-1] >= 198


def test_a_gap_is_inside_the_map_and_a_step_beyond_its_edge_is_not():
    cells = 3.0 * np.indices((9, 7, 1)).reshape(3, -1).T
    ref = objects_at(cells[(cells != [12, 9, 0]).any(axis=1)], "tree")
    level = level_of(objects_at(np.array([[12, 9, 0], [-3, 9, 0], [90, 9, 0.0]]), "tree"), ref)
    gap, beyond, far = level.pairings[0].pairs(level.own_poses(np.eye(4))[None], np.arange(3)).inside[0]
    assert (gap, far) == (1, 0)
    assert beyond < 0.1


def test_refinement_ends_at_the_least_squares_pose_despite_strays():
    rng = np.random.default_rng(0)
    ref = forest(rng, 80)
    centres = ref.centres + rng.normal(0, 0.02, (80, 3))
    centres[:10] += rng.normal(0, 2, (10, 3))
    level = level_of(objects_at(centres, "tree"), ref)
    T = level.scene_poses(OBJECTS.refine(level, NUDGE @ level.own_poses(np.eye(4))[None], None, False)[0])
    assert rmse_m(T, fit_pose(centres[10:], ref.centres[10:]), centres) < 0.015
    assert scale_of(T) == pytest.approx(1)


def test_refinement_stretches_and_keeps_to_a_part_when_asked():
    ref = forest(np.random.default_rng(1), 80)
    level = level_of(ref.transformed(scaling(1.02)), ref)
    (T,) = OBJECTS.refine(level, level.own_poses(np.eye(4))[None], None, True)
    assert scale_of(level.scene_poses(T)) == pytest.approx(1 / 1.02, abs=1e-4)

    east = ref.centres[:, 0] > 20
    level = level_of(objects_at(ref.centres + np.outer(east, [0, 0, 0.5]), "tree"), ref)
    (T,) = OBJECTS.refine(level, level.own_poses(np.eye(4))[None], east[level.src.samples], False)
    np.testing.assert_allclose(level.scene_poses(T), make_pose(translation=np.array([0, 0, -0.5])), atol=0.01)


@pytest.mark.parametrize("upright", [False, True])
def test_a_true_seed_gives_the_pose_and_the_most_support(upright):
    rng = np.random.default_rng(2)
    src, T = forest(rng, 60), random_pose(rng)
    level = level_of(src, src.transformed(T))
    mine, theirs, true = level.src.keypoints, level.ref.keypoints, level.own_poses(T)
    seeds = np.column_stack([np.full(len(theirs.centres), 20), np.arange(len(theirs.centres))])
    up = np.array([[0, 0.6, 0.8], true[:3, :3] @ [0, 0.6, 0.8]]) if upright else NO_UP
    poses, supports = seed_poses(mine, theirs, level.pairings[0].surprise, seeds, up)
    assert supports.argmax() == cdist(moved(true, mine.centres[20:21]), theirs.centres).argmin()
    np.testing.assert_allclose(poses[supports.argmax()], true, atol=1e-6)


@pytest.mark.parametrize("noise_m", [0.04, 0.25])
def test_the_best_account_is_the_noise_and_the_share_that_were_put_in(noise_m):
    rng = np.random.default_rng(3)
    ref = forest(rng, 300)
    src = objects_at(np.vstack([noisy_copy(ref, rng, noise_m).centres[:190], forest(rng, 300).centres[:100]]), "tree")
    level = level_of(src, ref)
    evidence = evidence_for(level.pairings[0], level.own_poses(np.eye(4))[None], np.arange(290))
    (share,), (trust,), (noise,) = evidence.account
    assert SHARES[share] == pytest.approx(0.65)
    assert NOISES.across[noise] * level.resolution_m == pytest.approx(1.54 * noise_m, rel=0.4)
    ratios = 1 - SHARES[share] * evidence.inside[0] + SHARES[share] * evidence.odds[trust, noise, 0]
    assert evidence.best[0] == pytest.approx(evidence.weights @ np.log(ratios) - evidence.for_free[noise, 0], rel=1e-4)
    assert evidence.log_ratios.shape[:2] == (len(SHARES), len(TRUSTS))


def test_duplicates_share_one_keypoint_and_one_vote():
    rng = np.random.default_rng(4)
    trees = 5.0 * np.indices((6, 5, 1)).reshape(3, -1).T + rng.normal(0, 0.3, (30, 3))
    layout = layout_of(objects_at(np.repeat(trees, 6, axis=0) + rng.normal(0, 0.03, (180, 3)), "tree"))
    assert len(layout.keypoints.centres) == 30
    np.testing.assert_allclose(layout.sites.weights, 1 / 6)


def test_a_plantation_repeats_by_its_own_steps_and_a_wood_does_not():
    plantation = make_site(Design("plantation", 0, 150, 4.0, 0.04, 0.1), 0)
    repeats, layout = repeats_of(plantation), layout_of(plantation)
    assert len(repeats.poses) >= 4
    assert repeats.jitter * layout.unit_m == pytest.approx(0.04 * 4 * 1.73 * 2**0.5, rel=0.5)
    for T in repeats.poses:
        assert np.quantile(cdist(moved(T, layout.sites.centres), layout.sites.centres).min(axis=1), 0.15) < 2
    wood = repeats_of(forest(np.random.default_rng(0), 150))
    assert len(wood.poses) == 0
    assert wood.reproduced.mean() < 0.3 < 0.6 < repeats.reproduced.mean()


def test_the_affinity_of_listed_pairs_is_that_of_the_whole_matrix():
    rng = np.random.default_rng(5)

    def scene(count):
        return Scene.from_objects(
            range(count),
            rng.normal(size=(count, 3)),
            dict(enumerate(rng.choice(["chair", "Chair", "desk", "unknown"], count))),
            [(a, b, "on") for a, b in rng.integers(count, size=(20, 2))],
            attributes={node: [rng.choice(["red", "tall"])] for node in range(0, count, 2)},
            features={node: rng.normal(size=8) for node in range(3, count)},
        )

    src, ref = scene(12), scene(15)
    affinity = node_affinity(src, ref, Settings(), checked_hints(src, ref, matches=[(2, 5)]).matches)
    rows, columns = np.array([2, 0, 7, 11]), rng.integers(15, size=(4, 6))
    np.testing.assert_allclose(affinity.kinds(rows, columns), affinity.kind[rows[:, None], columns], atol=1e-5)
    np.testing.assert_allclose(affinity.contexts(rows, columns), affinity.context[rows[:, None], columns], atol=1e-5)
    np.testing.assert_allclose(affinity.swapped().kind, affinity.kind.T, atol=1e-5)
    assert affinity.kind[2].tolist() == [-1] * 5 + [1] + [-1] * 9
    assert np.ptp(affinity.context) > 1
