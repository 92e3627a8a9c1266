"""The jobs that are built on pairwise alignment: mosaic, locate and changes."""

from sgalign.tasks.atlas import ATLAS_SUFFIX, Atlas
from sgalign.tasks.comparing import Changes, Move, changes
from sgalign.tasks.links import Link, Refusal
from sgalign.tasks.locating import Location, locate
from sgalign.tasks.merging import MergedObject
from sgalign.tasks.mosaicking import Mosaic, mosaic

__all__ = [
    "ATLAS_SUFFIX",
    "Atlas",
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
