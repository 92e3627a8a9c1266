"""Which of many maps a query overlaps, and where."""

from sgalign.tasks.locate.atlas import ATLAS_SUFFIX, Atlas
from sgalign.tasks.locate.search import Location, locate

__all__ = ["ATLAS_SUFFIX", "Atlas", "Location", "locate"]
