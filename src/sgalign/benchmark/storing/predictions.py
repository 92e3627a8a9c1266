"""The predictions file: a line of JSON for each pair. `eval` writes it, and `score` reads it from any program."""

from __future__ import annotations

import codecs
import sys
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from sgalign.benchmark.metrics import joint_scores
from sgalign.errors import InputError
from sgalign.io.files import check_file, decode_json, decode_versioned, reading
from sgalign.methods.plugins import checked_alignment, checked_array
from sgalign.result import Alignment, Hypothesis, Match, json_id
from sgalign.scene import Scene

VERSION = 1
POINT_DECIMALS = 4  # a tenth of a millimetre; correspondences would otherwise be most of the file
MISSING = "the predictions file has no line for this pair"
Scores = list[list[float | None]]


class _Match(msgspec.Struct, forbid_unknown_fields=True):
    src_id: int
    ref_id: int
    confidence: float = 1.0


class _Hypothesis(msgspec.Struct):
    T_ref_from_src: list[list[float]]
    confidence: float = 0.0


class Prediction(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A misspelt field is refused, since it would otherwise pass for a failure of the method."""

    pair: str
    version: int | None = None
    src_ids: list[int] | None = None
    ref_ids: list[int] | None = None
    scores: Scores | None = None
    joint_scores: Scores | None = None
    ranking: dict[int, list[int]] | None = None
    matches: list[_Match] | None = None
    T_ref_from_src: list[list[float]] | None = None
    confidence: float | None = None
    reason: str | None = None
    correspondences: list[list[list[float]]] | None = None
    seconds: Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)] | None = None
    error: str | None = None
    hypotheses: list[_Hypothesis] | None = None
    # What `align --json` prints besides, and nothing scores.
    information: Any = None
    scale: Any = None
    resolution_m: Any = None


@dataclass(frozen=True)
class Answer:
    """What a method said of one pair, over the nodes in the scenes' own order."""

    found: Alignment
    joint: np.ndarray | None = None
    """As `metrics.joint_scores` gives them."""
    seconds: float | None = None
    error: str | None = None
    """Why the method gave nothing."""

    @classmethod
    def of(cls, found: Alignment, seconds: float) -> Answer:
        return cls(found, None if found.embeddings is None else joint_scores(*found.embeddings), seconds)

    @classmethod
    def failed(cls, src: Scene, ref: Scene, error: str) -> Answer:
        nothing = np.full((len(src.ids), len(ref.ids)), -np.inf)
        return cls(Alignment(src.ids, ref.ids, nothing, reason=error), error=error)


def encode(pair: str, answer: Answer) -> bytes:
    found = answer.found
    if answer.error is not None:
        return msgspec.json.encode(Prediction(pair, VERSION, error=answer.error))
    points = None if found.correspondences is None else found.correspondences.round(POINT_DECIMALS)
    arrays = {
        "scores": found.scores,
        "joint_scores": answer.joint,
        "T_ref_from_src": found.T_ref_from_src,
        "correspondences": points,
    }
    line: dict[str, Any] = {
        "pair": pair,
        "version": VERSION,
        "confidence": float(found.confidence),
        "reason": found.reason,
        "seconds": answer.seconds,
        "src_ids": [json_id(node) for node in found.src_ids],
        "ref_ids": [json_id(node) for node in found.ref_ids],
        "matches": [
            {"src_id": json_id(m.src_id), "ref_id": json_id(m.ref_id), "confidence": float(m.confidence)}
            for m in found.matches
        ],
    }
    if found.T_ref_from_src is None and found.hypotheses:
        best = found.hypotheses[0]
        line["hypotheses"] = [_Hypothesis(best.T_ref_from_src.tolist(), float(best.confidence))]
    return msgspec.json.encode(line | {name: array.tolist() for name, array in arrays.items() if array is not None})


def stored_answer(line: tuple[str, bytes] | None, src: Scene, ref: Scene) -> Answer:
    """From what `PredictionsFile.line` gives."""
    if line is None:
        return Answer.failed(src, ref, MISSING)
    with reading(line[0]):
        return _decode(line[1], src, ref)


def _decode(line: bytes, src: Scene, ref: Scene) -> Answer:
    given: Prediction = decode_json(line, Prediction)
    if given.error is not None:
        return Answer.failed(src, ref, given.error)
    src_ids, ref_ids, scores = _scores(given)
    found = Alignment(
        tuple(src_ids),
        tuple(ref_ids),
        scores,
        matches=tuple(Match(match.src_id, match.ref_id, match.confidence) for match in given.matches or ()),
        T_ref_from_src=given.T_ref_from_src,  # type: ignore[arg-type]  # checked_alignment makes arrays of these
        correspondences=given.correspondences,  # type: ignore[arg-type]
        confidence=given.confidence or 0.0,
        reason=given.reason,
        hypotheses=tuple(Hypothesis(each.T_ref_from_src, each.confidence) for each in given.hypotheses or ()),  # type: ignore[arg-type]
    )
    found = checked_alignment(found, src, ref)
    if given.joint_scores is None:
        return Answer(found, None, given.seconds)
    rows = [src.index[node] for node in src_ids]
    columns = rows + [len(src.ids) + ref.index[node] for node in ref_ids]
    joint = np.full((len(src.ids), len(src.ids) + len(ref.ids)), -np.inf)
    joint[np.ix_(rows, columns)] = checked_array(given.joint_scores, "joint_scores", (len(rows), len(columns)), False)
    joint[np.isnan(joint)] = -np.inf
    np.fill_diagonal(joint, -np.inf)
    return Answer(found, joint, given.seconds)


def _scores(given: Prediction) -> tuple[list[int], list[int], np.ndarray]:
    """Rows, columns and scores, from a matrix or else from ranked lists."""
    if given.scores is not None or given.joint_scores is not None:
        if given.src_ids is None or given.ref_ids is None or given.scores is None:
            raise InputError("give scores together with src_ids and ref_ids, which name its rows and columns")
        shape = (len(given.src_ids), len(given.ref_ids))
        return given.src_ids, given.ref_ids, checked_array(given.scores, "scores", shape, finite=False)
    ranking = given.ranking or {}
    ref_ids = sorted({node for ranked in ranking.values() for node in ranked})
    columns = {node: column for column, node in enumerate(ref_ids)}
    scores = np.full((len(ranking), len(ref_ids)), -np.inf)
    for row, (node, ranked) in enumerate(ranking.items()):
        if len(set(ranked)) < len(ranked):
            raise InputError(f"the ranking of object {node} lists an id twice")
        scores[row, [columns[other] for other in ranked]] = -np.arange(len(ranked))
    return list(ranking), ref_ids, scores


class PredictionsFile:
    """Finds each pair's line, without holding the file in memory."""

    def __init__(self, path: Path, pairs: Container[str]) -> None:
        self.path = path
        self._places: dict[str, tuple[int, int]] = {}
        with reading(path):
            check_file(path)
            with path.open("rb") as file:
                offset = 0
                for number, raw in enumerate(file, start=1):
                    if line := _bare(raw):
                        with reading(f"{path}, line {number}"):
                            self._places[self._pair_of(line, pairs)] = (number, offset)
                    offset += len(raw)
            if not self._places:
                raise InputError("has no predictions; write a line of JSON for each pair")

    def line(self, pair: str) -> tuple[str, bytes] | None:
        """Where the pair's line is, in words, and the line itself."""
        if pair not in self._places:
            return None
        number, offset = self._places[pair]
        with reading(self.path), self.path.open("rb") as file:
            file.seek(offset)
            return f"{self.path}, line {number}", _bare(file.readline())

    def _pair_of(self, line: bytes, pairs: Container[str]) -> str:
        line.decode()  # names another encoding as the cause, before the JSON parser stumbles on it
        try:
            pair = decode_versioned(line, Prediction, "a prediction", VERSION).pair
        except msgspec.ValidationError as error:
            raise InputError(f"{error}; docs/own-method.md says what a line may hold") from error
        except msgspec.DecodeError as error:
            rule = "write one whole JSON object on each line, with null for NaN or Infinity"
            raise InputError(f"{error}; {rule}") from error
        if pair not in pairs:
            raise InputError(f"the benchmark has no pair {pair!r}; were the predictions made for another one?")
        if pair in self._places:
            raise InputError(f"pair {pair} was already given on line {self._places[pair][0]}; keep one of the two")
        return pair


def _bare(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()
