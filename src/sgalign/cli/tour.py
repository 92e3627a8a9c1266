"""What `sgalign demo` does: each job once, on scenes whose truth is known. Only that command imports this module."""

from collections.abc import Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from sgalign import align, changes, mosaic, save
from sgalign.benchmark.conditions import SUBSCANS
from sgalign.benchmark.prepare import prepare
from sgalign.benchmark.recipe import Recipe
from sgalign.benchmark.runner import evaluate
from sgalign.benchmark.tables.statistics import estimate
from sgalign.cli.common import print_table
from sgalign.geometry.rigid import inverse, rmse_m
from sgalign.io.atomic import write_file
from sgalign.report import alignment_page, changes_page, mosaic_page
from sgalign.report.comparison import HEADLINE
from sgalign.report.runs import runs_page
from sgalign.scene import Scene
from sgalign.synthetic import Rescan, View, disguise, make_rescan, make_room, partial_view

SEED = 1
POINTS_PER_M2 = 900  # denser than the aligner needs, for the pictures' sake
SENSOR_NOISE_M = 0.005
PARTS = 5
COVERAGE = 0.5  # of the room, by each part
BENCHMARK = Recipe(generate=3, max_pairs=12)
METHODS = ("geometric", "position", "label")


def run(folder: Path) -> None:
    """Write everything into `folder`."""
    scans = make_rescan(SEED, "living room", POINTS_PER_M2)
    parts = [partial_view(scans.before, SEED + part, COVERAGE, SENSOR_NOISE_M) for part in range(PARTS)]
    elsewhere = disguise(make_room(SEED + 1, "office"), SEED).scene
    scenes = {f"part-{number}.sgscene": part.scene for number, part in enumerate(parts, 1)}
    scenes["elsewhere.sgscene"] = elsewhere
    for name, scene in scenes.items():
        save(scene, folder / "scenes" / name)
    _align(folder, parts[0], parts[1], elsewhere, list(scenes))
    _mosaic(folder, parts, scenes)
    _changes(folder, scans)
    _benchmark(folder)


def _align(folder: Path, src: View, ref: View, elsewhere: Scene, names: Sequence[str]) -> None:
    click.echo()
    found = align(src.scene, ref.scene)
    stranger = align(src.scene, elsewhere)
    right = sum(src.true_ids[match.src_id] == ref.true_ids[match.ref_id] for match in found.matches)
    pose = _pose_error(found.T_ref_from_src, ref.T_from(src), src.scene)
    refusal = f"none: {stranger.reason}" if stranger.T_ref_from_src is None else "wrong"
    rows = [
        (f"{names[1]}, same room", f"{right} of {len(found.matches)}", f"{found.confidence:.3f}", pose),
        (f"{names[-1]}, other room", f"0 of {len(stranger.matches)}", f"{stranger.confidence:.3f}", refusal),
    ]
    print_table(["Onto", "Right matches", "Confidence", "Pose"], rows, f"Align {names[0]}")
    write_file(folder / "align.html", alignment_page(src.scene, ref.scene, found, names[:2], synthetic=True))


def _mosaic(folder: Path, parts: Sequence[View], scenes: dict[str, Scene]) -> None:
    click.echo()
    names = list(scenes)
    built = mosaic(list(scenes.values()), workers=1)
    rows = []
    for number, (first, *others) in enumerate(built.components):
        rows.append((names[first], number, "sets the frame" if others else "fits no other"))
        for i in others:
            T_first_from_scene = inverse(built.poses[first]) @ built.poses[i]
            truth = parts[first].T_from(parts[i]) if max(first, i) < len(parts) else None
            rows.append((names[i], number, _pose_error(T_first_from_scene, truth, scenes[names[i]])))
    print_table(["Scene", "Component", "Pose"], rows, "Mosaic")
    write_file(folder / "mosaic.html", mosaic_page(list(scenes.values()), built, names, synthetic=True))


def _changes(folder: Path, scans: Rescan) -> None:
    click.echo()
    before, later = scans.before, disguise(scans.after, SEED, SENSOR_NOISE_M)
    names = ("monday.ply", "friday.ply")
    for name, scene in zip(names, (before, later.scene), strict=True):
        save(scene, folder / "scenes" / name)
    found = changes(before, later.scene)
    kinds = (
        ("moved", before, [move.before_id for move in found.moved], scans.moved),
        ("added", scans.after, [later.true_ids[node] for node in found.added], scans.added),
        ("removed", before, found.removed, scans.removed),
    )
    rows = [
        (kind, *(", ".join(sorted(scene.labels[node] for node in nodes)) or "nothing" for nodes in (said, true)))
        for kind, scene, said, true in kinds
    ]
    print_table(["Change", "Found", "True"], rows, f"Changes from {names[0]} to {names[1]}")
    write_file(folder / "changes.html", changes_page(before, later.scene, found, names, synthetic=True))


def _benchmark(folder: Path) -> None:
    click.echo()
    manifest = prepare(None, folder / "bench", BENCHMARK)
    runs = [evaluate(folder / "bench", folder / "runs" / method, method) for method in METHODS]
    rows = [
        [run.settings.method, *(replace(estimate(m, run.rows), low=None).text(m.digits) for m in HEADLINE)]
        for run in runs
    ]
    title = f"Benchmark (synthetic): {manifest.benchmark.counts[SUBSCANS]} pairs from {manifest.rooms} rooms"
    print_table(["Method", *(metric.title for metric in HEADLINE)], rows, title)
    click.echo("  position and label are controls: they show what centres or labels alone give away.")
    with chdir(folder):  # the page names the runs' folders, and this one is scratch
        page = runs_page([replace(run, folder=run.folder.relative_to(folder)) for run in runs])
    write_file(folder / "benchmark.html", page)


def _pose_error(T_found: np.ndarray | None, T_true: np.ndarray | None, scene: Scene) -> str:
    if T_found is None or T_true is None:
        return "none" if T_found is None else "wrong"
    return f"{1000 * rmse_m(T_found, T_true, scene.points):.1f} mm from the truth"
