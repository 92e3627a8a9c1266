"""Fit the confidence of changes, and report how it does on rooms left out of the fit.

    python calibration/changes.py DATA [--medium centre]

DATA holds `objects.json.gz`, `3rscan/3RScan.json` and `rooms/*.npz`.
"""

import io
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from pathlib import Path

import click
import numpy as np
from change_examples import RECORDED, Example, centre_examples, surface_examples
from network import Recipe, fit_model
from records import Record

from sgalign import Alignment, Settings, align
from sgalign.aligner.score import Model
from sgalign.cli.common import print_table
from sgalign.geometry.rigid import moved
from sgalign.io.atomic import write_file
from sgalign.tasks.changes.candidates import Candidates, Comparison
from sgalign.tasks.changes.centres import Habits, habit_keys
from sgalign.tasks.changes.result import LIKELY, POSSIBLE, decide, measure

TARGET = Path(__file__).parent.parent / "src" / "sgalign" / "tasks" / "changes" / "models"
FOLDS = 5
RECIPE = Recipe(widths=(8,), members=6, steps=1200, batch=256, decay=0.07, noise=0.2, competing=False)
CEILING = 0.98  # a few thousand examples bear out no more
PRIOR_OBJECTS = 10  # a label's habits are drawn towards the average as if by so many more objects, and need as many
SHIFTED_WEIGHT = 4  # objects that shifted twice the median say more, since only such are ever asked about
# What speaks for a change never lowers its odds, and what speaks against one never raises them.
RISING = {
    "mobility",
    "matched",
    "shift_per_noise",
    "shift",
    "gain",
    "alike",
    "worse_fit",
    "better_fit",
    "seen",
    "seen_wider",
    "lacking",
}
RISING |= {f"{end}{name}" for end in ("", "more_", "less_") for name in ("seen_through", "near_surface")}
FALLING = {"wander", "unmoved_fit", "drifted_fit", "rival_fit", "unalike", "neighbours_lacking"}
FALLING |= {f"{end}{name}" for end in ("", "more_", "less_") for name in ("hidden", "unobserved")}
FALLING |= {f"{name}_elsewhere" for name in ("better_fit", "worse_fit", "alike")}
BINS = (POSSIBLE, 0.4, LIKELY, 0.8, 0.9, 1.0)


@dataclass(frozen=True, eq=False)
class Case:
    example: Example
    alignment: Alignment
    comparison: Comparison | None = None
    """None without a pose."""

    def measured(self, habits: Habits) -> "Case":
        if self.alignment.T_ref_from_src is None or (self.comparison and self.comparison.medium == "surface"):
            return self
        scans = self.example.before, self.example.after
        return replace(self, comparison=measure(*scans, self.alignment, Settings(), habits))


def fit_habits(cases: list[Case]) -> Habits:
    moves, shifts = defaultdict(list), defaultdict(list)
    for case in cases:
        example, T = case.example, case.alignment.T_ref_from_src
        if example.family == RECORDED and T is not None:
            before, after = example.before, example.after
            shared = [node for node in before.ids if node in after.index and node in before.labels]
            steps = [after.centres[after.index[i]] - moved(T, before.centres[before.index[i]]) for i in shared]
            logs = np.log(np.linalg.norm(np.reshape(steps, (-1, 3)), axis=1) + 1e-3)
            for node, shift in zip(shared, logs - np.median(logs), strict=True):
                for key in habit_keys(before.labels[node]):
                    moves[key] += [node in example.moved] * (SHIFTED_WEIGHT if shift > np.log(2) else 1)
                    shifts[key] += [] if node in example.moved else [shift]
    usual, habits = np.mean(np.concatenate(list(moves.values()))), {}
    for key in sorted(key for key in moves if len(moves[key]) >= PRIOR_OBJECTS):
        rate = (sum(moves[key]) + PRIOR_OBJECTS * usual) / (len(moves[key]) + PRIOR_OBJECTS)
        wander = sum(shifts[key]) / (len(shifts[key]) + PRIOR_OBJECTS)
        habits[key] = np.round([np.log(rate / (1 - rate) * (1 - usual) / usual), wander], 2).tolist()
    return habits


def fit(medium: str, cases: list[Case]) -> tuple[Habits, dict[str, Model]]:
    """The models learn how far habits can be trusted in a room that they were not taken from."""
    if medium == "surface":
        return {}, fit_models(medium, cases)
    parts = [case.example.room // FOLDS % FOLDS for case in cases]
    others = [fit_habits(list(compress(cases, np.not_equal(parts, part)))) for part in range(FOLDS)]
    return fit_habits(cases), fit_models(
        medium, [case.measured(others[k]) for case, k in zip(cases, parts, strict=True)]
    )


def fit_models(medium: str, cases: list[Case]) -> dict[str, Model]:
    moves, gone = [], []
    for example, found in ((case.example, case.comparison) for case in cases if case.comparison):
        pairs = [(example.before.ids[old], example.after.ids[new]) for old, new in found.moves.rows]
        known = [new not in example.unknown or new not in example.before.index for _, new in pairs]
        moves.append(_record(found.moves, [example.is_move(*pair) for pair in pairs], known))
        for scene, candidates in ((example.before, found.removals), (example.after, found.additions)):
            nodes = [scene.ids[row] for row in candidates.rows]
            known = [node not in example.unknown for node in nodes]
            gone.append(_record(candidates, [example.is_gone(node) for node in nodes], known))
    return {f"{medium}_move": _fit(moves), f"{medium}_gone": _fit(gone)}


def _signs(names: tuple[str, ...]) -> np.ndarray:
    return np.array([-1 if name in RISING else 1 for name in names], np.float32)


def _record(candidates: Candidates, true: list[bool], known: list[bool]) -> Record:
    names, rows = tuple(candidates.measurements), np.array(known, bool)
    values = np.array(list(candidates.measurements.values())).T * _signs(names)
    return Record("", ("", ""), "", names, values[rows], np.where(true, 0.0, np.inf)[rows])


def _fit(records: list[Record]) -> Model:
    """The rising measurements were negated, since the fit knows only falling ones; the first layer undoes that."""
    model = fit_model(records, RISING | FALLING, RECIPE)
    first = model.layers[0] * np.append(_signs(model.names), np.float32(1))
    first[:2] = np.sort(first[:2], axis=0)
    return Model(model.names, (first, *model.layers[1:]), CEILING)


def tally(case: Case, models: dict[str, Model], counts: Counter, said: list[tuple[str, float, bool]]) -> None:
    """Through the code that ships. A pair without a pose misses all its changes."""
    example, before, after = case.example, set(case.example.before.ids), set(case.example.after.ids)
    counts[example.family, "moved", "true"] += len(example.moved & before & after)
    counts[example.family, "gone", "true"] += len(example.gone & (before | after) - example.unknown)
    if case.comparison is None:
        return
    found = decide(example.before, example.after, case.alignment, case.comparison, models.__getitem__)
    for change in (*found.likely, *found.unsure):
        node = change.before_id if change.after_id is None else change.after_id
        if change.kind == "moved" and not (node in example.unknown and node in before):
            kind, right = "moved", example.is_move(change.before_id, change.after_id)
        elif change.kind != "moved" and node not in example.unknown:
            kind, right = "gone", example.is_gone(node)
        else:
            continue
        said.append((kind, change.confidence, right))
        counts[example.family, kind, "listed"] += change.confidence >= LIKELY
        counts[example.family, kind, "right"] += change.confidence >= LIKELY and right


def report(medium: str, counts: Counter, said: list[tuple[str, float, bool]]) -> None:
    rows = []
    for key in sorted({key[:2] for key in counts}):
        true, listed, right = (counts[*key, name] for name in ("true", "listed", "right"))
        rows.append((*key, true, listed, f"{right / max(listed, 1):.3f}", f"{right / max(true, 1):.3f}"))
    print_table(("pairs", "change", "true", "listed", "precision", "recall"), rows, f"By {medium}, in rooms left out")
    rows = []
    for wanted in ("moved", "gone"):
        for low, high in pairwise(BINS):
            if within := [(p, right) for kind, p, right in said if kind == wanted and low <= p < high]:
                rows.append((wanted, f"{low} to {high}", len(within), *np.mean(within, axis=0).round(2)))
    print_table(("change", "confidence", "count", "mean", "right"), rows)


@click.command()
@click.argument("data", type=Path)
@click.option(
    "--medium", "media", type=click.Choice(["centre", "surface"]), multiple=True, default=("centre", "surface")
)
@click.option("--clouds", default=400, help="Pairs of clouds.")
def main(data: Path, media: tuple[str, ...], clouds: int) -> None:
    for medium in media:
        rng, cases = np.random.default_rng(0), []
        for example in centre_examples(data, rng) if medium == "centre" else surface_examples(data, rng, clouds):
            copies = replace(example, before=replace(example.before), after=replace(example.after))  # they get prepared
            cases.append(replace(Case(copies, align(copies.before, copies.after)).measured({}), example=example))
        counts, said = Counter(), []
        for fold in (*range(FOLDS), None):
            habits, models = fit(medium, [case for case in cases if case.example.room % FOLDS != fold])
            for case in (case for case in cases if case.example.room % FOLDS == fold):
                tally(case.measured(habits), models, counts, said)
        report(medium, counts, said)
        if habits:
            write_file(TARGET / "habits.json", json.dumps(habits))
        for name, model in models.items():
            np.savez_compressed(stored := io.BytesIO(), **model.arrays())
            write_file(TARGET / f"{name}.npz", stored.getvalue())


if __name__ == "__main__":
    main()
