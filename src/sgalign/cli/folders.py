"""Lets a folder of maps stand for its maps, and tells a mosaic's own files from them."""

import re
from collections.abc import Iterable
from pathlib import Path

from sgalign.cli.common import counted, note
from sgalign.errors import InputError

SUMMARY, POSES, OBJECTS = "mosaic.json", "poses.csv", "objects.csv"
GRAPH_FILES = ("graph.g2o", "poses.tum")
COMPONENT_FILE = re.compile(r"component-\d+\.(ply|sgscene)")
DATASET_SUFFIXES = (".json", ".txt")  # beside scan folders or KITTI scans, these are a dataset's own lists


def is_mosaic_name(name: str) -> bool:
    return name in (SUMMARY, POSES, OBJECTS, *GRAPH_FILES) or COMPONENT_FILE.fullmatch(name) is not None


def holds_mosaic(folder: Path) -> bool:
    from sgalign.io.files import reading

    summary = folder / SUMMARY
    with reading(summary):
        return summary.is_file() and b'"component_of_scene"' in summary.read_bytes()


def expanded(paths: Iterable[str], but: Iterable[str | None] = ()) -> tuple[str, ...]:
    """Each path as given, or the maps in it if it is a folder of them, `but` for those."""
    from sgalign.io.files import reading
    from sgalign.io.loading import is_scan_folder

    names, left_out = [], {Path(path).resolve() for path in but if path is not None}
    for path in paths:
        with reading(path):
            if not Path(path).is_dir() or is_scan_folder(Path(path)):
                names.append(path)
            elif found := [str(each) for each in _maps_in(Path(path)) if each.resolve() not in left_out]:
                names += found
            else:
                raise InputError("holds no maps; give map files, scan folders or a folder of them")
    return tuple(names)


def _maps_in(folder: Path) -> list[Path]:
    """What a mosaic wrote repeats its fragments, so its components count only where there is nothing else."""
    from sgalign.io import SCENE_SUFFIX, find_scenes

    found = find_scenes(folder)
    mosaics = {path.parent for path in found if path.name == SUMMARY and holds_mosaic(path.parent)}
    maps = [path for path in found if not (path.parent in mosaics and is_mosaic_name(path.name))]
    if not maps:
        return [path for path in found if path.suffix == SCENE_SUFFIX]
    lists = [path for path in maps if path.is_file() and path.suffix.lower() in DATASET_SUFFIXES]
    if not (lists and any(path.is_dir() or path.suffix.lower() == ".bin" for path in maps)):
        return maps
    note(f"{folder}: left out {counted(len(lists), 'file')} beside the scan folders, such as {lists[0].name}")
    return [path for path in maps if path not in lists]
