"""What the 3D pages share: views of some layers, and tables linked to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgalign.geometry.rigid import make_pose, moved
from sgalign.report.document import asset, render
from sgalign.report.layers import Layer, spacing_m
from sgalign.report.names import shortened
from sgalign.report.placement import Placements
from sgalign.report.tables import MAX_ROWS, WHOLE_LAYER, Listing

SCRIPTS = ("tables", "poses", "layers", "camera", "points", "overlay", "drawing", "pane", "viewer")
PLAN_CELLS = 16  # per side of the floor plan in which a ceiling is looked for
CEILING_SHARE = 0.45  # of those cells: walls alone reach the top in fewer
TOP_SHARE = 0.85  # of the height; what lies above it may be a ceiling
TOP_QUANTILE = 0.995  # stray points do not set the height


@dataclass(frozen=True, eq=False)
class PaneView:
    """One way to place some layers, which a pane offers."""

    pane: str
    """The pane's heading."""
    name: str
    caption: str
    placements: Placements
    colours_objects: bool = False
    """Whether it opens with the tables' colours rather than one colour per scene."""
    lines: Listing | None = None
    """The table whose rows are drawn as lines."""
    arrows: bool = False
    """Whether a row's motion is drawn in place of its line."""
    featured: Sequence[Listing] = ()
    """The tables whose objects the view opens on, and draws in front."""
    apart: bool = False
    """Whether each layer stands on a patch of ground of its own."""
    accepted: bool = True
    """False marks a pose that the method did not stand by."""
    group: int = 0
    """A page shows one group of views at a time."""


def viewer_scripts() -> list[str]:
    return [asset(f"{name}.js") for name in SCRIPTS]


def viewer_page(
    template: str,
    layers: Sequence[Layer],
    views: Sequence[PaneView],
    tables: Sequence[Listing],
    groups: Sequence[str] = (),
    **values: Any,
) -> str:
    positions = {id(table): position for position, table in enumerate(tables)}
    named = _named_objects(layers, tables)
    data = {
        "layers": [layer.to_json(objects) for layer, objects in zip(layers, named, strict=True)],
        "views": [_view_json(view, layers, positions) for view in views],
    }
    numbers = [{WHOLE_LAYER: WHOLE_LAYER} | {index: n for n, index in enumerate(objects)} for objects in named]
    panes = list(dict.fromkeys(view.pane for view in views))
    values |= {"layers": layers, "panes": panes, "tables": tables, "groups": groups, "numbers": numbers}
    return render(template, viewer_scripts(), data=data, **values)


def _named_objects(layers: Sequence[Layer], tables: Sequence[Listing]) -> list[list[int]]:
    """Per layer, the positions of the objects that can be pointed at: all, or in a large map those with a row."""
    named = [set(range(len(layer.scene.ids)) if len(layer.scene.ids) <= MAX_ROWS else ()) for layer in layers]
    for position, index in (member for table in tables for row in table.rows for member in row.members):
        named[position].add(index)
    return [sorted(objects - {WHOLE_LAYER}) for objects in named]


def _view_json(view: PaneView, layers: Sequence[Layer], table_positions: dict[int, int]) -> dict[str, Any]:
    cloud = np.concatenate([moved(T, layers[i].bulk) for i, T in view.placements.items()])
    top_m = max(np.quantile(cloud[:, 2], TOP_QUANTILE), 0.0)
    is_crowded = len(view.placements) > 2
    tags = shortened([layers[i].name for i in view.placements], max_letters=0)
    placed = [
        {
            "layer": i,
            "pose": (T @ make_pose(translation=layers[i].origin))[:3].ravel().tolist(),
            "name": tag.strip("…") if is_crowded else layers[i].short_name,
        }
        for (i, T), tag in zip(view.placements.items(), tags, strict=True)
    ]
    has_surfaces = any(layers[i].scene.has_points for i in view.placements)
    return {
        **{name: getattr(view, name) for name in ("pane", "group", "name", "caption", "arrows", "apart", "accepted")},
        "colourBy": "object" if view.colours_objects else "scene",
        "lines": table_positions.get(id(view.lines)),
        "featured": [table_positions[id(table)] for table in view.featured],
        "placed": placed,
        "maxSpacing": _joint_spacing_m(view, layers) if is_crowded and not view.apart else None,
        "top": top_m,
        "cut": TOP_SHARE if has_surfaces and _has_ceiling(cloud, top_m) else 1.0,
    }


def _joint_spacing_m(view: PaneView, layers: Sequence[Layer]) -> float:
    """Where many layers overlap, smaller dots close the surface. The factor would leave two layers' as they are."""
    return np.sqrt(2) * spacing_m(np.concatenate([moved(T, layers[i].points) for i, T in view.placements.items()]))


def _has_ceiling(cloud: np.ndarray, top_m: float) -> bool:
    """Whether a lid over the floor plan would hide the inside from above."""
    plan = cloud[:, :2]
    shares = (plan - plan.min(axis=0)) / np.maximum(np.ptp(plan, axis=0), np.finfo(float).tiny)
    cells = np.round(shares * (PLAN_CELLS - 1)) @ [PLAN_CELLS, 1]
    above = cloud[:, 2] > TOP_SHARE * top_m
    return len(np.unique(cells[above])) > CEILING_SHARE * len(np.unique(cells))
