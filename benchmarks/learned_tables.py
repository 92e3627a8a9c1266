"""Train the models and print their tables for docs/results.md.

python benchmarks/learned_tables.py SCANS ROOMS WORK [--table ablation] ...

SCANS is a 3RScan download to train on. ROOMS holds other rooms to test on, as files named scannet-ROOM_SCAN.npz.
WORK keeps the benchmarks, models and runs, so a second call repeats nothing that is finished.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import click
import numpy as np

from sgalign import Alignment, Scene, align
from sgalign.benchmark import open_benchmark
from sgalign.benchmark.conditions import SUBSCANS, TOP_K
from sgalign.benchmark.metrics import RankingQuality, anchor_ranks, joint_scores, rank_quality
from sgalign.benchmark.prepare import prepare
from sgalign.benchmark.recipe import Recipe as Cutting
from sgalign.benchmark.run import Run
from sgalign.benchmark.runner import evaluate
from sgalign.benchmark.tables import figures
from sgalign.benchmark.tables.statistics import estimate, paired_difference
from sgalign.geometry.rigid import random_pose
from sgalign.learned import load_method
from sgalign.learned.config import Architecture, Recipe
from sgalign.learned.training import train
from sgalign.methods import Method

PROTOCOLS = ("paper", "strict")
REGISTERED_PAIRS = 96  # each is registered four times, which costs ten times as much as ranking it
GENERATED_ROOMS = 5
GENERATED_PAIRS = 80

Case = tuple[Scene, Scene, list[int], np.ndarray]
"""Two scenes, the anchors' rows, and for each anchor which columns are right."""
Line = Sequence[str]


@dataclass(frozen=True)
class Study:
    scans: Path
    rooms: Path
    work: Path
    epochs: int
    max_pairs: int | None

    def bench(self, name: str, root: Path | None, cutting: Cutting) -> Path:
        if not (self.work / name).exists():
            prepare(root, self.work / name, replace(cutting, max_pairs=self.max_pairs or cutting.max_pairs))
        return self.work / name

    def real(self) -> Path:
        return self.bench("real", self.scans, Cutting("paper"))

    def unseen(self, protocol: str, max_pairs: int | None = None) -> Path:
        """A sub-folder for each room tells `prepare` which scans belong together."""
        for file in self.rooms.glob("scannet-*.npz"):
            link = self.work / "rooms" / file.stem.split("_")[0] / file.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(file.resolve())
        cutting = Cutting(protocol, conditions=("top-k", "objects-mislabelled"), max_pairs=max_pairs)
        return self.bench(f"unseen-{protocol}-{max_pairs or 'all'}", self.work / "rooms", cutting)

    def generated(self, protocol: str, seed: int) -> Path:
        cutting = Cutting(protocol, seed=seed, generate=GENERATED_ROOMS, max_pairs=GENERATED_PAIRS)
        return self.bench(f"generated-{protocol}-{seed}", None, cutting)

    def model(self, bench: Path, design: Architecture, seed: int = 0) -> Path:
        out = (
            self.work
            / "models"
            / f"{bench.name}-{design.model}-{design.preset}-{design.modalities}-{design.points}-{seed}"
        )
        train(open_benchmark(bench, conditions=SUBSCANS), out, design, Recipe(self.epochs, seed=seed), "cpu")
        return out

    def run(self, bench: Path, method: str | Callable[..., Alignment], weights: Path | None, conditions: str) -> Run:
        parts = (bench.name, getattr(method, "__name__", method), conditions, weights.name if weights else "plain")
        return evaluate(bench, self.work / "runs" / "-".join(parts), method, weights=weights, conditions=conditions)


def cases(bench: Path, change: Callable[[Scene], Scene] = lambda scene: scene) -> list[Case]:
    benchmark = open_benchmark(bench)
    scene = cache(lambda name: change(benchmark.scene(name)))
    found = []
    for pair in benchmark.pairs():
        src, ref, truth = scene(pair.src), scene(pair.ref), pair.truth
        if truth is not None and truth.anchors:
            right = np.array([np.isin(ref.ids, truth.partners[node]) for node in truth.anchors])
            found.append((src, ref, [src.index[node] for node in truth.anchors], right))
    return found


def ranked(method: Method, pairs: list[Case]) -> tuple[RankingQuality, RankingQuality]:
    """Among the reference's nodes, and among those of both graphs. No registration is run."""
    plain, joint = [], []
    for src, ref, rows, right in pairs:
        found = method(src, ref)
        plain.extend(anchor_ranks(found.scores[rows], right))
        joint.extend(anchor_ranks(joint_scores(*found.embeddings)[rows], np.pad(right, ((0, 0), (len(src.ids), 0)))))
    return rank_quality(plain), rank_quality(joint)


def title(design: Architecture) -> Line:
    return [design.preset, design.model, "+".join(design.modalities)]


def ablation(study: Study) -> Iterator[Line]:
    rng = np.random.default_rng(0)
    paper, strict = (cases(study.unseen(protocol)) for protocol in PROTOCOLS)
    moved = cases(study.unseen("paper"), lambda scene: scene.transformed(random_pose(rng)))
    yield ["Preset", "Model", "Modalities", "`paper` MRR", "Hits@1", "Joint MRR", "Moved MRR", "`strict` MRR", "Hits@1"]
    for preset in ("published", "invariant"):
        subsets = [Architecture.named("sgaligner", preset, modalities=m) for m in ("P", "PS", "PSR", None)]
        for design in (*subsets, Architecture.named("eva", preset)):
            method = load_method(design.model, study.model(study.real(), design))
            (same, joint), (apart, _), (sensed, _) = (ranked(method, pairs) for pairs in (paper, moved, strict))
            values = (same.mrr, same.hits[1], joint.mrr, apart.mrr, sensed.mrr, sensed.hits[1])
            yield [*title(design), *(f"{value:.3f}" for value in values)]


def points(study: Study) -> Iterator[Line]:
    """The paper's table of points per object, for the object encoder alone."""
    tests = [cases(study.unseen(protocol)) for protocol in PROTOCOLS]
    yield ["Preset", "Points per object", "`paper` MRR", "`strict` MRR"]
    for preset in ("published", "invariant"):
        for count in (64, 128, 256, 512):
            design = Architecture.named(preset=preset, modalities="P", points=count)
            method = load_method(design.model, study.model(study.real(), design))
            yield [preset, str(count), *(f"{ranked(method, pairs)[0].mrr:.3f}" for pairs in tests)]


def registration(study: Study) -> Iterator[Line]:
    metrics = (figures.RR, figures.WRONG, figures.FMR, *figures.ROBUST_POSE_ERRORS[:2], figures.POSE_ERRORS[0])
    yield ["Preset", "Model", "Protocol", "K", *(metric.title for metric in metrics)]
    for design in (Architecture(), Architecture(model="eva"), Architecture.named(preset="published")):
        weights = study.model(study.real(), design)
        for protocol in PROTOCOLS:
            run = study.run(study.unseen(protocol, REGISTERED_PAIRS), design.model, weights, "top-k")
            for condition, k in TOP_K.items():
                cells = (f"{estimate(m, run.rows_of(condition)).value or 0:.{m.digits}f}" for m in metrics)
                yield [design.preset, design.model, f"`{protocol}`", str(k), *cells]


def words(study: Study) -> Iterator[Line]:
    """Generated rooms have the relations and attributes that the real ones lack."""
    tests = [cases(study.generated(protocol, seed=1)) for protocol in PROTOCOLS]
    yield ["Preset", "Model", "Modalities", "Synthetic `paper` MRR", "Synthetic `strict` MRR"]
    for preset, subsets in (("published", ("PS", "PSR", "PSRA")), ("invariant", ("PS", "PSR", "PSRA", "PSRAL"))):
        for design in (Architecture.named("sgaligner", preset, modalities=m) for m in subsets):
            method = load_method(design.model, study.model(study.generated("paper", seed=0), design))
            yield [*title(design), *(f"{ranked(method, pairs)[0].mrr:.3f}" for pairs in tests)]


def without_labels(src: Scene, ref: Scene, weights: Path | None = None) -> Alignment:
    return align(replace(src, labels={}), replace(ref, labels={}), weights=weights)


def affinity(study: Study) -> Iterator[Line]:
    bench, weights = study.unseen("strict"), study.model(study.real(), Architecture())
    yield ["Labels", "Figure", "Default affinity", "Learned affinity", "Difference"]
    for labels, method, condition in (
        ("right", "geometric", SUBSCANS),
        ("15-40% wrong", "geometric", "objects-mislabelled"),
        ("none", without_labels, SUBSCANS),
    ):
        before, after = (study.run(bench, method, given, condition).rows_of(condition) for given in (None, weights))
        for metric in (figures.MRR, figures.RR, figures.WRONG):
            values = (f"{estimate(metric, rows).value:.{metric.digits}f}" for rows in (before, after))
            yield [labels, metric.title, *values, paired_difference(metric, after, before).text(metric.digits)]


TABLES = {table.__name__: table for table in (ablation, points, registration, words, affinity)}


@click.command(help=__doc__)
@click.argument("scans", type=click.Path(exists=True, path_type=Path))
@click.argument("rooms", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--table", "names", type=click.Choice(list(TABLES)), multiple=True, default=list(TABLES))
@click.option("--epochs", default=10)
@click.option("--max-pairs", type=int, help="Fewer pairs in each benchmark, for a quick look.")
def main(scans: Path, rooms: Path, work: Path, names: tuple[str, ...], epochs: int, max_pairs: int | None) -> None:
    study = Study(scans, rooms, work, epochs, max_pairs)
    for name in names:
        click.echo(f"\n{name}\n")
        for number, line in enumerate(TABLES[name](study)):
            click.echo(f"| {' | '.join(line)} |")
            if number == 0:
                click.echo("|---" * len(line) + "|")


if __name__ == "__main__":
    main()
