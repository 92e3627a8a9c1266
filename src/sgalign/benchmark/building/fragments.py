"""The pairs of 3DMatch (Zeng et al., 2017) and 3DLoMatch (Huang et al., 2021), from their `gt.log` and `gt.info`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sgalign.benchmark.building.listed import ListedPair
from sgalign.benchmark.conditions import LOW_FRAGMENTS, TITLES, USUAL_FRAGMENTS
from sgalign.errors import InputError
from sgalign.io.files import check_file, reading

SUFFIXES = (".ply", ".npz", ".npy", ".pcd", ".pth")  # the last only so that it is refused by name, as a pickle
MAX_DEPTH = 5  # of folders under the root; PREDATOR's lists lie three down
MAX_LOG_BYTES = 2**26
HEADER = 3  # numbers: the two fragments, and how many the scene has


def fragment_pairs(root: Path, condition: str) -> Iterator[ListedPair]:
    """A list belongs to 3DLoMatch if a folder's name says so. Consecutive fragments do not count."""
    logs: dict[str, Path] = {}
    for log in _found(root, "gt.log"):
        if (LOW_FRAGMENTS in f"{root.resolve().name}/{log.relative_to(root)}".lower()) == (condition == LOW_FRAGMENTS):
            logs.setdefault(log.parent.name.removesuffix("-evaluation"), log)
    if not logs:
        place = "<scene>-evaluation" if condition == USUAL_FRAGMENTS else "3DLoMatch/<scene>"
        raise InputError(f"{root}: holds no list of {TITLES[condition]}; put its gt.log and gt.info in {place}/")
    firsts = sorted(_found(root, "cloud_bin_0.*"), key=lambda path: (*SUFFIXES, path.suffix).index(path.suffix))
    for scene, log in sorted(logs.items()):
        first = next((path for path in firsts if path.parent.name == scene and path.suffix in SUFFIXES), None)
        if first is None:
            raise InputError(f"{root}: has no {scene}/cloud_bin_0.ply; download the fragments that {log} lists")
        poses, informations = _matrices(log, 4), _matrices(log.with_name("gt.info"), 6)
        for (i, j), T in poses.items():
            if j > i + 1:
                if (i, j) not in informations:
                    raise InputError(f"{log.with_name('gt.info')}: lacks the pair {i} {j}; download it again")
                src, ref = (first.absolute().with_stem(f"cloud_bin_{number}") for number in (j, i))
                yield ListedPair(f"{condition} {scene} {i} {j}", condition, scene, src, ref, T, (), informations[i, j])


def _found(root: Path, pattern: str) -> list[Path]:
    """Unlike rglob, this follows links to folders."""
    return [path for depth in range(MAX_DEPTH) for path in sorted(root.glob("*/" * depth + pattern))]


def _matrices(path: Path, size: int) -> dict[tuple[int, int], np.ndarray]:
    with reading(path):
        check_file(path, MAX_LOG_BYTES)
        entries = np.array(path.read_text("utf-8-sig").split(), float).reshape(-1, HEADER + size * size)
        if not np.isfinite(entries).all():
            raise ValueError("a number is not finite")
    return {(int(entry[0]), int(entry[1])): entry[HEADER:].reshape(size, size) for entry in entries}
