"""What a benchmark holds, and what is missing or odd in it. Every scene is read."""

from pathlib import Path

from sgalign.benchmark.storing.cases import PairCase
from sgalign.benchmark.storing.official import OfficialPair, anchor_files, without_small_objects
from sgalign.benchmark.storing.prepared import MANIFEST, PreparedBenchmark
from sgalign.io.files import read_json
from sgalign.io.inspection import Inspection, Problems, counts_of


def inspect_benchmark(folder: Path) -> Inspection | None:
    """None for a folder that is no benchmark."""
    if (folder / MANIFEST).is_file():
        return _prepared(PreparedBenchmark(folder))
    return _official(folder) if anchor_files(folder) else None


def _prepared(benchmark: PreparedBenchmark) -> Inspection:
    manifest, problems = benchmark.manifest, Problems()
    scenes: set[str] = set()
    whole_scans: set[str] = set()
    for case in benchmark.cases():
        scenes.update((case.src, case.ref) if isinstance(case, PairCase) else case.fragments)
        whole = (case.truth and case.truth.whole) if isinstance(case, PairCase) else case.whole
        whole_scans.update([whole] if whole else [])
    for names, read in ((scenes, benchmark.scene), (whole_scans, benchmark.whole_scan)):
        for name in sorted(names):
            with problems.noting_refusal():
                read(name)
    for name, reason in manifest.skipped.items():
        problems.add(f"skipped by prepare ({reason})", name)
    for name in manifest.virtual_sweeps:
        problems.add("cut by a virtual sweep, for lack of camera poses", name)
    description = benchmark.description
    facts = {
        "source": description.source,
        "protocol": description.protocol,
        "split": description.split,
        "seed": description.seed,
        "hash": description.hash,
        "rooms": manifest.rooms,
        "scenes": len(scenes),
    }
    rows = [{"condition": condition, "cases": count} for condition, count in description.counts.items()]
    return Inspection(
        f"prepared benchmark{' (synthetic)' if description.synthetic else ''}", facts, problems.lines(), rows
    )


def _official(folder: Path) -> Inspection:
    """Read pair by pair, not through OfficialFolder, which stops at the first file that is missing."""
    problems = Problems()
    splits = {split: read_json(path, list[OfficialPair]) for split, path in anchor_files(folder).items()}
    pairs = [pair for listed in splits.values() for pair in listed]
    rows, nodes = [], {}
    for name in sorted({name for pair in pairs for name in (pair.src, pair.ref)}):
        scene = problems.read(name, folder / "scans" / name / "data.npy")
        rows.append({"sub-scan": name, **counts_of(scene)})
        if scene is not None:
            nodes[name] = set(without_small_objects(scene).ids)
            for what, present in (("relations", scene.relations), ("attributes", scene.attributes)):
                if not present:
                    problems.add(f"without {what}", name)
    anchors = 0
    for pair in pairs:
        if pair.src in nodes and pair.ref in nodes:
            shared = nodes[pair.src] & nodes[pair.ref] & set(pair.anchor_ids)
            anchors += len(shared)
            if not shared:
                problems.add("pairs without an anchor", f"{pair.src}:{pair.ref}")
    facts = {
        "sub-scans": len(rows),
        "pairs": {split: len(listed) for split, listed in splits.items()},
        "anchors": anchors,
    }
    leak = "both sides of a pair share their frame, vertices and ids, so a method can score without aligning"
    return Inspection("official SGAligner sub-scans", facts, [*problems.lines(), leak], rows)
