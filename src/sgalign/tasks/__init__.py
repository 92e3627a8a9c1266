"""The jobs that are built on pairwise alignment: mosaic, locate and changes.

Each function hides the folder of its name, so reach a folder's modules with `from sgalign.tasks.mosaic import links`.
The imports below must stay eager: a folder that loaded later would take its function's place.
"""

from sgalign.tasks.changes import Change, Changes, Move, changes
from sgalign.tasks.locate import ATLAS_SUFFIX, Atlas, Location, locate
from sgalign.tasks.mosaic import Link, MergedObject, Mosaic, Refusal, mosaic

__all__ = [
    "ATLAS_SUFFIX",
    "Atlas",
    "Change",
    "Changes",
    "Link",
    "Location",
    "MergedObject",
    "Mosaic",
    "Move",
    "Refusal",
    "changes",
    "locate",
    "mosaic",
]
