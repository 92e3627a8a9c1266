"""Generated rooms, and virtual cameras for any scene with z up. The same seed always gives the same result.

Figures measured on these rooms are synthetic, and must be marked so.
"""

from sgalign.synthetic.buildings import Building, make_building, walk_views
from sgalign.synthetic.cameras import HANDHELD, Intrinsics, camera_sweep, visible
from sgalign.synthetic.catalogue import ROOM_KINDS
from sgalign.synthetic.rooms import Rescan, make_rescan, make_room
from sgalign.synthetic.views import Pair, View, disguise, make_pair, object_map, overlapping_views, partial_view

__all__ = [
    "HANDHELD",
    "ROOM_KINDS",
    "Building",
    "Intrinsics",
    "Pair",
    "Rescan",
    "View",
    "camera_sweep",
    "disguise",
    "make_building",
    "make_pair",
    "make_rescan",
    "make_room",
    "object_map",
    "overlapping_views",
    "partial_view",
    "visible",
    "walk_views",
]
