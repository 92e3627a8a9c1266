"""What the caller knows: a prior, the vertical, matching objects, or that the scale is unknown."""

import json
from dataclasses import replace

import numpy as np
import pytest
from shapes import error_m, half_room, rectangle, scene_of

from sgalign import InputError, Prior, align, save
from sgalign.aligner import pipeline
from sgalign.geometry.rigid import inverse, make_pose, rmse_m, rotations_by, scaling
from sgalign.synthetic import disguise, make_pair, make_room, object_map, partial_view


@pytest.fixture(scope="module", params=["clouds", "objects"])
def pair(request):
    pair = make_pair(3, overlap=(0.6, 0.9))
    return pair if request.param == "clouds" else replace(pair, src=object_map(pair.src), ref=object_map(pair.ref))


@pytest.fixture(scope="module")
def symmetric():
    """Two views of a room that is the same when turned by half."""
    rng = np.random.default_rng(0)
    half = half_room(rng)
    room = scene_of(
        [
            *half,
            *((label, points * [-1, -1, 1]) for label, points in half),
            ("floor", rectangle(rng, (-3, -2, 0), (6, 0, 0), (0, 4, 0))),
        ]
    )
    return disguise(room, 1, 0.005, kept_share=0.6), disguise(room, 2, 0.005, kept_share=0.6)


def slipped(T, rng, sigma_m, sigma_deg):
    return T @ make_pose(rotations_by(rng.normal(0, np.radians(sigma_deg), (1, 3)))[0], rng.normal(0, sigma_m, 3))


@pytest.mark.parametrize(("sigma_m", "sigma_deg"), [(0, 0), (0.1, 1), (1, 15), (50, 200)])
def test_a_prior_converges_from_anywhere_within_its_spread(pair, sigma_m, sigma_deg):
    for seed in range(3):
        guess = slipped(pair.T_ref_from_src, np.random.default_rng(seed), sigma_m, sigma_deg)
        assert (
            error_m(align(pair.src, pair.ref, prior=Prior(guess, sigma_m, sigma_deg)), pair.T_ref_from_src, pair.src)
            < 0.15
        )


@pytest.mark.parametrize("form", [lambda scene: scene, object_map])
def test_a_prior_or_a_known_match_settles_a_symmetry(symmetric, form):
    src, ref = symmetric
    scenes, truth = (form(src.scene), form(ref.scene)), ref.T_from(src)
    assert align(*scenes).T_ref_from_src is None
    guess, covariance = slipped(truth, np.random.default_rng(0), 0.3, 5), np.diag([0.01] * 3 + [0.1] * 3)
    for prior in (Prior(guess, 0.3, 5), Prior(guess, covariance), Prior(guess, covariance=covariance)):
        assert error_m(align(*scenes, prior=prior), truth, scenes[0]) < 0.05
    assert error_m(align(*scenes[::-1], prior=Prior(inverse(guess), 0.6, 5)), inverse(truth), scenes[1]) < 0.05
    known = tuple(next(shown for shown, true in view.true_ids.items() if true == 5) for view in symmetric)
    found = align(*scenes, matches=[known])
    assert error_m(found, truth, scenes[0]) < 0.05
    assert (found.matches[0].src_id, found.matches[0].ref_id, found.matches[0].confidence) == (*known, 1)


def test_a_contradicted_prior_is_reported_with_the_pose_that_fits(pair):
    found = align(
        pair.src, pair.ref, prior=Prior(pair.T_ref_from_src @ make_pose(translation=np.array([3.0, 0, 0])), 0.1, 0.5)
    )
    assert found.T_ref_from_src is None and "contradict the prior" in found.reason
    assert rmse_m(found.hypotheses[0].T_ref_from_src, pair.T_ref_from_src, pair.src.centres) < 0.15


def test_a_prior_is_never_given_back_as_if_measured():
    rng = np.random.default_rng(0)
    hall = [
        scene_of(
            [
                ("floor", rectangle(rng, (0, 0, 0), (6, 0, 0), (0, 3, 0))),
                ("wall", rectangle(rng, (0, 0, 0), (6, 0, 0), (0, 0, 2))),
            ]
        )
        for _ in "ab"
    ]
    strangers = [partial_view(make_room(seed), seed).scene for seed in (1, 2)]
    for scenes in (hall, strangers, list(map(object_map, strangers))):
        assert align(*scenes, prior=Prior(np.eye(4), 0.05, 1)).T_ref_from_src is None


def test_the_search_looks_at_the_prior_first(pair, monkeypatch):
    for name in ("CLOUDS", "OBJECTS"):
        monkeypatch.setattr(pipeline, name, replace(getattr(pipeline, name), propose=lambda *_: iter(())))
    guess = slipped(pair.T_ref_from_src, np.random.default_rng(0), 0.2, 1)
    assert error_m(align(pair.src, pair.ref, prior=Prior(guess, 0.2, 1)), pair.T_ref_from_src, pair.src) < 0.15


def test_up_leaves_no_tilt(pair):
    src_up = np.array([0.0, 0.6, 0.8])
    ref_up = rotations_by(np.array([[0.01, 0, 0]]))[0] @ pair.T_ref_from_src[:3, :3] @ src_up
    np.testing.assert_allclose(
        align(pair.src, pair.ref, up=[src_up, ref_up]).T_ref_from_src[:3, :3] @ src_up, ref_up, atol=1e-6
    )


def test_a_known_object_that_has_moved_keeps_its_match_and_spoils_no_pose():
    pair = make_pair(3)
    small = [node for node in pair.matches if pair.src.labels[node] not in ("floor", "wall", "ceiling")]
    far = max(
        small,
        key=lambda node: np.linalg.norm(
            pair.src.centres[pair.src.index[node]] - pair.src.centres[pair.src.index[small[0]]]
        ),
    )
    found = align(pair.src, pair.ref, matches=[(small[0], pair.matches[far])])
    assert error_m(found, pair.T_ref_from_src, pair.src) < 0.01 and found.matches[0].ref_id == pair.matches[far]


@pytest.mark.parametrize("factor", [0.12, 0.8, 1.0, 7.0])
def test_a_free_scale_gives_a_similarity(pair, factor):
    src = pair.src.transformed(scaling(factor))
    found = align(src, pair.ref, scale="free")
    assert error_m(found, pair.T_ref_from_src @ scaling(1 / factor), src) < (0.02 if src.has_points else 0.15)
    assert found.scale == pytest.approx(1 / factor, rel=0.005 if src.has_points else 0.05)
    assert np.linalg.eigvalsh(found.information).min() > 0 and len(found.matches) > 0.7 * len(pair.matches)


@pytest.mark.parametrize(
    ("hint", "words"),
    [
        ({"prior": np.eye(4)}, "a prior is"),
        ({"prior": Prior(np.eye(4))}, "a prior is"),
        ({"prior": Prior(np.eye(4), -1, 1)}, "a prior is"),
        ({"prior": Prior(np.eye(4), np.nan, 1)}, "a prior is"),
        ({"prior": Prior(np.eye(4), -np.eye(6))}, "negative eigenvalue"),
        ({"prior": Prior(2 * np.eye(4), 1, 1)}, "prior's pose"),
        ({"matches": [(10**6, 1)]}, "source does not have"),
        ({"matches": [1, 2]}, "pairs of a source id"),
        ({"scale": 2}, "scale must be"),
        ({"scale": "free", "method": "label"}, "only the method geometric"),
    ],
)
def test_bad_hints_are_named(pair, hint, words):
    with pytest.raises(InputError, match=words):
        align(pair.src, pair.ref, **hint)


def test_the_command_takes_each_hint(symmetric, tmp_path, cli):
    src, ref = symmetric
    files = tmp_path / "src.sgscene", tmp_path / "ref.sgscene"
    save(src.scene, files[0]), save(ref.scene, files[1]), np.savetxt(tmp_path / "prior.txt", ref.T_from(src))
    known = ":".join(str(next(shown for shown, true in view.true_ids.items() if true == 5)) for view in symmetric)
    assert cli("align", *files).code == 1
    for hint in (("--prior", tmp_path / "prior.txt", "--sigma", 0.3, 5), ("--match", known)):
        found = json.loads(cli("align", *files, *hint, "--json").out)
        assert rmse_m(np.array(found["T_ref_from_src"]), ref.T_from(src), src.scene.points) < 0.05
        assert np.shape(found["information"]) == (6, 6) and found["resolution_m"] > 0
    save(src.scene.transformed(scaling(2)), files[0])
    found = json.loads(cli("align", *files, "--match", known, "--scale", "free", "--json").out)
    assert found["scale"] == pytest.approx(0.5, rel=0.005) and found["reason"] is None
    for bad in (("--prior", tmp_path / "prior.txt"), ("--match", "7"), ("--pose", tmp_path / "T.png")):
        assert cli("align", *files, *bad).code == 2
