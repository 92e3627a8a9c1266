"""Lets a folder of maps stand for its maps, in the commands that take many."""

from collections.abc import Iterable
from pathlib import Path

from sgalign.errors import InputError


def expanded(paths: Iterable[str], but: str | Path) -> tuple[str, ...]:
    """Each path as given, or the maps in it if it is a folder of them, `but` for that one file or subfolder."""
    from sgalign.io.files import reading
    from sgalign.io.formats import find_scenes, is_scan_folder

    names, left_out = [], Path(but).resolve()
    for path in paths:
        with reading(path):
            if not Path(path).is_dir() or is_scan_folder(Path(path)):
                names.append(path)
                continue
            found = find_scenes(path)
            if Path(path).resolve() in left_out.parents:
                found = [each for each in found if not each.resolve().is_relative_to(left_out)]
            if not found:
                raise InputError("holds no maps; give map files, scan folders or a folder of them")
            names += map(str, found)
    return tuple(names)
