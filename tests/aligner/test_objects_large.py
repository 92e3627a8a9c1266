"""Maps of a city's size: nothing is built over all pairs of objects until the scores are asked for."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from shapes import error_m, forest

from sgalign import Alignment, InputError, Scene, align, result
from sgalign.geometry.rigid import random_pose

COUNT, SHARED = 9000, 4000


@pytest.fixture(scope="module")
def city():
    """Two maps with true ids, each of which has missed objects of the other; their alignment; and its peak memory."""
    rng = np.random.default_rng(0)
    trees, T = forest(rng, 17_000), random_pose(rng)
    by_x, labels = np.argsort(trees.centres[:, 0]), dict(enumerate(rng.choice(["trunk", "pole"], 17_000)))
    kept = (rng.choice(rows, COUNT, replace=False) for rows in (by_x[:11_700], by_x[-11_700:]))
    src, ref = (Scene.from_objects(rows, trees.centres[rows] + rng.normal(0, 0.1, (COUNT, 3)), labels) for rows in kept)
    align(forest(rng, 20), forest(rng, 20))  # loading the kernels takes memory too
    tracemalloc.start()
    found = align(src, ref.transformed(T))
    replace(found, confidence=0.5).to_json()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return src, ref, T, found, peak


def test_aligning_takes_less_memory_than_the_scores_would(city):
    src, _, T, found, peak = city
    assert error_m(found, T, src) < 0.05
    assert peak < COUNT * COUNT * 4 / 2


def test_only_the_objects_that_both_maps_hold_are_matched(city):
    src, ref, _, found, _ = city
    shared, right = len(set(src.ids) & set(ref.ids)), sum(m.src_id == m.ref_id for m in found.matches)
    assert right > 0.97 * shared > 0.9 * SHARED
    assert len(found.matches) < 1.02 * right
    gaps = [src.centres[src.index[m.src_id]] - ref.centres[ref.index[m.ref_id]] for m in found.matches]
    assert np.linalg.norm(gaps, axis=1).max() < 1.2


def test_the_short_ranking_and_the_scores_agree_with_the_matches(city):
    src, ref, _, found, _ = city
    travelled = pickle.loads(pickle.dumps(found))
    ranking, best = travelled.to_json()["ranking"], travelled.scores.argmax(axis=1)
    assert travelled.scores.shape == (COUNT, COUNT)
    assert max(map(len, ranking.values())) <= result.SHORT_RANKING
    assert all(ranking[str(m.src_id)][0] == ref.ids[best[src.index[m.src_id]]] == m.ref_id for m in found.matches)


def test_scores_too_many_for_memory_are_refused(city, monkeypatch):
    monkeypatch.setattr(result, "MAX_SCORES", COUNT)
    with pytest.raises(InputError, match=r"9,000 by 9,000 objects.*use the matches"):
        replace(city[3]).scores.max()


def test_without_a_pose_the_short_ranking_goes_by_labels():
    rng = np.random.default_rng(0)
    labels = {node: f"class {node % 7}" for node in range(1500)}
    src, ref = (Scene.from_objects(range(1500), np.zeros((1500, 3)), labels) for _ in "ab")
    ranking = align(src, ref).ranking(3)
    assert all([other % 7 for other in ranking[node]] == [node % 7] * 3 for node in rng.choice(1500, 20))


def test_a_users_alignment_keeps_its_scores_through_replace():
    scores = np.array([[0.1, 0.9]])
    found = replace(Alignment((1,), (5, 6), scores), confidence=0.3)
    assert found.scores is scores
    assert replace(found, scores=1 - scores).ranking() == {1: [5, 6]}
    assert Alignment(src_ids=(1,), ref_ids=(5, 6), scores=scores).ranking(1) == {1: [6]}
