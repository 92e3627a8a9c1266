"""Any number of fragments, in any order and frame, as one map per place."""

from sgalign.tasks.mosaic.links import Link, Refusal
from sgalign.tasks.mosaic.merging import MergedObject
from sgalign.tasks.mosaic.result import Mosaic, mosaic

__all__ = ["Link", "MergedObject", "Mosaic", "Refusal", "mosaic"]
