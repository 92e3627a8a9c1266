"""Users' own methods: finding the function, and checking what it returns."""

import runpy
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.result import Alignment, Hypothesis, Match
from sgalign.scene import MAX_COORDINATE_M, Scene

ENTRY_POINT_GROUP = "sgalign.methods"
RIGID_TOLERANCE = 5e-3  # lets through a rotation that was printed with three decimals

BatchMethod = Callable[[Sequence[tuple[Scene, Scene]]], list[Alignment]]
Extractor = Callable[[Scene, Scene, Sequence[tuple[int, int]]], ArrayLike]
"""From two scenes and (source id, reference id) matches to (k, 2, 3) pairs of a source and a reference point."""


def batched(size: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a method of a function from a list of up to `size` (src, ref) pairs to a list of answers."""
    if not isinstance(size, int) or size < 1:
        raise InputError("write @batched(size), with the most pairs that the function takes at once")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        def checked(pairs: Sequence[tuple[Scene, Scene]], **options: Any) -> list[Alignment]:
            answers = list(function(list(pairs), **options))
            if len(answers) != len(pairs):
                raise InputError(f"a batched method gave {len(answers)} answers for {len(pairs)} pairs; give one each")
            return [checked_alignment(answer, *pair) for answer, pair in zip(answers, pairs, strict=True)]

        method = wraps(function)(lambda src, ref, **options: checked([(src, ref)], **options)[0])
        vars(method).update(sgalign_batch=(size, checked))
        return method

    return decorate


@cache
def installed_methods() -> dict[str, str]:
    """The "module:function" behind each name that an installed package offers."""
    from importlib.metadata import entry_points

    return {entry.name: f"{entry.module}:{entry.attr}" for entry in entry_points(group=ENTRY_POINT_GROUP)}


@cache
def find_function(name: str) -> Callable[..., Any]:
    """The function named by "module:function" or "file.py:function". The working directory is searched last."""
    place, _, attribute = name.rpartition(":")
    if not place:
        raise InputError(f"{name}: name the function as module:function")
    is_file = place.endswith(".py")
    folder = str(Path(place).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        function = runpy.run_path(place)[attribute] if is_file else resolve_name(name)
    except Exception as error:  # a user's module can raise anything while it loads
        raise InputError(f"{name}: cannot be loaded ({type(error).__name__}: {error})") from error
    if not callable(function):
        raise InputError(f"{name} is a {type(function).__name__}, not a function")
    return function


def absolute_name(name: str) -> str:
    """A function's name that holds in any working directory, where it names a file."""
    place, _, attribute = name.rpartition(":")
    return f"{Path(place).absolute()}:{attribute}" if place.endswith(".py") else name


def checked_alignment(answer: Any, src: Scene, ref: Scene) -> Alignment:
    """An Alignment, or a bare array of scores, as an Alignment over all the nodes in the scenes' own order.

    Nodes that the answer leaves out, and scores that are NaN, become -inf: not ranked.
    """
    if not isinstance(answer, Alignment):
        answer = Alignment(src.ids, ref.ids, answer)
    rows, columns = _positions(answer.src_ids, src, "source"), _positions(answer.ref_ids, ref, "reference")
    given = checked_array(answer.scores, "scores", (len(rows), len(columns)), finite=False)
    scores = np.full((len(src.ids), len(ref.ids)), -np.inf)
    scores[np.ix_(rows, columns)] = np.where(np.isnan(given), -np.inf, given.clip(max=np.finfo(float).max))
    return replace(
        answer,
        src_ids=src.ids,
        ref_ids=ref.ids,
        scores=scores,
        matches=_checked_matches(tuple(answer.matches), src, ref),
        confidence=float(checked_array(answer.confidence, "confidence", ())),
        reason=None if answer.reason is None else str(answer.reason),
        T_ref_from_src=None if answer.T_ref_from_src is None else checked_pose(answer.T_ref_from_src),
        hypotheses=tuple(
            Hypothesis(checked_pose(each.T_ref_from_src), float(checked_array(each.confidence, "confidence", ())))
            for each in answer.hypotheses
        ),
        correspondences=None if answer.correspondences is None else checked_correspondences(answer.correspondences),
        embeddings=None
        if answer.embeddings is None
        else (_all_rows(answer.embeddings[0], rows, src), _all_rows(answer.embeddings[1], columns, ref)),
    )


def checked_pose(values: Any) -> np.ndarray:
    T = checked_array(values, "T_ref_from_src", (4, 4))
    rotation = T[:3, :3]
    if not np.allclose(T[3], [0, 0, 0, 1], atol=RIGID_TOLERANCE):
        raise InputError("the last row of T_ref_from_src must be 0 0 0 1; it may be transposed")
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=RIGID_TOLERANCE) or np.linalg.det(rotation) < 0:
        raise InputError("T_ref_from_src must be rigid, but it scales, shears or mirrors")
    return T


def checked_correspondences(values: Any) -> np.ndarray:
    return checked_array(values, "correspondences", (None, 2, 3))


def checked_array(values: Any, name: str, shape: tuple[int | None, ...], finite: bool = True) -> np.ndarray:
    """Numbers of the given shape, in which None stands for any length."""
    wanted = f"({', '.join('any' if length is None else str(length) for length in shape)})"
    try:
        array = np.asarray(_plain(values), np.float64)
    except (TypeError, ValueError) as error:
        kind = "list with uneven rows or other values" if isinstance(values, list) else type(values).__name__
        raise InputError(f"{name} must be numbers of shape {wanted}, not a {kind}") from error
    if array.size == 0 and not all(shape):  # JSON's empty list has one axis only
        return array.reshape([length or 0 for length in shape])
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise InputError(f"{name} must have shape {wanted}, not {array.shape}")
    if finite and not (np.abs(array) < MAX_COORDINATE_M).all():
        raise InputError(f"{name} must be finite")
    return array


def _checked_matches(matches: tuple[Match, ...], src: Scene, ref: Scene) -> tuple[Match, ...]:
    if not all(isinstance(match, Match) for match in matches):
        raise InputError("each of the matches must be an sgalign.Match(src_id, ref_id, confidence)")
    _positions({_plain(match.src_id) for match in matches}, src, "source")
    _positions({_plain(match.ref_id) for match in matches}, ref, "reference")
    confidences = checked_array([_plain(match.confidence) for match in matches], "a match's confidence", (None,))
    return tuple(Match(int(m.src_id), int(m.ref_id), float(c)) for m, c in zip(matches, confidences, strict=True))


def _plain(values: Any) -> Any:
    """A torch tensor as numbers, whatever its device and type, and whether or not it has a gradient."""
    return values.tolist() if hasattr(values, "detach") else values


def _positions(ids: Sequence[int] | set[int], scene: Scene, side: str) -> np.ndarray:
    ids = [_plain(node) for node in ids]
    for node, count in Counter(ids).items():
        if node not in scene.index:
            raise InputError(f"the {side} has no object {node}; use the ids of the scenes as given")
        if count > 1:
            raise InputError(f"object {node} of the {side} is listed more than once")
    return np.array([scene.index[node] for node in ids], np.intp)


def _all_rows(vectors: Any, rows: np.ndarray, scene: Scene) -> np.ndarray:
    given = checked_array(vectors, "embeddings", (len(rows), None))
    full = np.zeros((len(scene.ids), given.shape[1]))
    full[rows] = given
    return full
