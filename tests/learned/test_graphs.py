import numpy as np
import pytest

from sgalign import InputError, Scene
from sgalign.learned.config import Architecture, Recipe
from sgalign.learned.graphs import graph_of
from sgalign.learned.words import Vocabulary, label_code

PUBLISHED = Architecture.named(preset="published", points=16)
CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]) * 0.25


def cubes(relations=()):
    """Three cubes along x, at 0, 2 and 5 m, with points inside that pull the mean away from the hull's centre."""
    cube = np.vstack([CORNERS, np.full((4, 3), 0.2)])
    points = np.vstack([cube + np.array([x, 0, 0]) for x in (0, 2, 5)])
    return Scene.from_points(points, np.repeat([1, 2, 3], len(cube)), relations=relations)


def test_relation_counts_keep_two_relations_between_the_same_nodes():
    graph = graph_of(cubes([(1, 2, "left"), (1, 2, "Close By"), (1, 3, "left"), (3, 1, "right")]), PUBLISHED)
    counts = Vocabulary(("none", "left", "right", "close by")).counts(3, graph.relations)
    assert counts.tolist() == [[0, 2, 0, 1], [2, 0, 0, 0], [1, 0, 1, 0]]


def test_offsets_lead_to_the_hull_centre_of_the_node_in_most_relations():
    graph = graph_of(cubes([(1, 3, "left"), (2, 3, "left")]), PUBLISHED)
    np.testing.assert_allclose(graph.offsets_m, [[5, 0, 0], [3, 0, 0], [0, 0, 0]], atol=1e-6)


def test_without_relations_the_root_is_the_node_nearest_the_middle():
    np.testing.assert_allclose(graph_of(cubes(), PUBLISHED).offsets_m[:, 0], [2, 0, -3], atol=1e-6)


def test_flat_and_single_point_objects_have_centres():
    scene = Scene.from_points([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [3, 3, 3]], [1, 1, 1, 1, 2])
    graph = graph_of(scene, PUBLISHED)
    assert graph.points_m.shape == (2, 16, 3)
    np.testing.assert_allclose(abs(graph.offsets_m[0] - graph.offsets_m[1]), [2.5, 2.5, 3], atol=1e-6)


def test_unknown_words_are_left_out_or_take_a_spare_column():
    mentions = [(0, "red", 1), (0, "teal", 1), (1, "teal", 1)]
    assert Vocabulary(("red",)).counts(2, mentions).tolist() == [[1], [0]]
    counts = Vocabulary(("red",), spare=8).counts(2, mentions)
    assert counts.sum(axis=1).tolist() == [2, 1]
    assert np.array_equal(counts[0, 1:], counts[1, 1:])


def test_label_codes_ignore_case_and_spacing_and_tell_words_apart():
    scene = Scene.from_objects([1, 2], np.eye(3)[:2], {1: "Trash_Can", 2: " trash - can"})
    assert np.array_equal(*map(label_code, graph_of(scene, Architecture()).labels))
    assert abs(np.mean(label_code("chair") * label_code("table"))) < 0.25


@pytest.mark.parametrize(
    "design",
    [
        {"modalities": "P+X"},
        {"modalities": "PP"},
        {"modalities": ""},
        {"preset": "published", "modalities": "P+L"},
        {"model": "eva", "encoder": "pct"},
        {"points": 0},
    ],
)
def test_impossible_architectures_are_refused(design):
    with pytest.raises(InputError):
        Architecture.named(**design)


@pytest.mark.parametrize("recipe", [{"epochs": 0}, {"learning_rate": float("nan")}, {"seed": -1}])
def test_impossible_recipes_are_refused(recipe):
    with pytest.raises(InputError, match=next(iter(recipe))):
        Recipe(**recipe)
