"""Which kind of source `prepare` was given."""

from functools import partial
from pathlib import Path

from sgalign.benchmark import conditions
from sgalign.benchmark.building.built import Source
from sgalign.benchmark.building.fragments import fragment_pairs
from sgalign.benchmark.building.listed import listed_source, read_list
from sgalign.benchmark.building.rooms import build_room
from sgalign.benchmark.building.scans import find_rooms
from sgalign.benchmark.recipe import Recipe
from sgalign.errors import InputError


def find_source(root: Path | None, recipe: Recipe, ignore: Path) -> Source:
    """List the rooms without reading them. Nothing under the folder `ignore` is taken for a scan."""
    if (root is None) == (recipe.generate is None):
        raise InputError("give either a folder of scans, a list of pairs or a number of rooms to generate")
    wanted = set(recipe.conditions)
    if root is not None and root.is_file():
        _check_uncut(root, recipe, conditions.FROM_LISTS)
        return listed_source("list", recipe.protocol, read_list(root), recipe)
    if recipe.tolerance_m is not None or not wanted.isdisjoint(conditions.FROM_LISTS):
        raise InputError("--tolerance-m and the listed conditions are for a list of pairs; give its CSV file as ROOT")
    if wanted.isdisjoint(conditions.FRAGMENTS):
        found = find_rooms(root, recipe, ignore)
        rooms = [partial(build_room, read, recipe) for read in found.rooms]
        return Source(found.kind, recipe.protocol, rooms, found.skipped)
    if root is None or not root.is_dir():
        raise InputError(f"{root or 'generated rooms'}: is not a folder; give the one that holds 3DMatch")
    _check_uncut(root, recipe, conditions.FRAGMENTS)
    pairs = [pair for condition in recipe.conditions for pair in fragment_pairs(root, condition)]
    return listed_source("3dmatch", "3dmatch", pairs, recipe)


def _check_uncut(root: Path, recipe: Recipe, possible: tuple[str, ...]) -> None:
    if others := [name for name in recipe.conditions if name not in possible]:
        raise InputError(f"{root}: its pairs are taken as they are, so {others[0]} cannot be cut from it; leave it out")
    if recipe.split != "all":
        raise InputError(f"{root}: has no splits; use --split all")
