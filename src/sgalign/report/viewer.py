"""What the alignment, mosaic and changes pages share: 3D views of some layers, and tables linked to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sgalign.geometry.rigid import make_pose, moved
from sgalign.report.document import asset, render
from sgalign.report.layers import Layer, spacing_m
from sgalign.report.staging import Placements

SCRIPTS = (
    "tables.js",
    "poses.js",
    "layers.js",
    "camera.js",
    "points.js",
    "overlay.js",
    "drawing.js",
    "pane.js",
    "viewer.js",
)
WHOLE_LAYER = -1
PLAN_CELLS = 16  # per side of the floor plan in which a ceiling is looked for
CEILING_SHARE = 0.45  # of those cells: walls alone reach the top in fewer
TOP_SHARE = 0.85  # of the height; what lies above it may be a ceiling

Member = tuple[int, int]
"""A layer's position, and an object's position in that layer or WHOLE_LAYER."""


class Detail(NamedTuple):
    """A pose that is shown while its row is selected."""

    direction: str
    matrix: str


@dataclass(frozen=True)
class Row:
    """A line of a table, and the things that light up with it."""

    cells: Sequence[str]
    members: Sequence[Member]
    colour: str
    detail: Detail | None = None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    text_columns: Sequence[int] = ()
    """The others hold numbers."""
    paints: bool = True
    """Whether the rows' objects take the rows' colours."""


@dataclass(frozen=True, eq=False)
class View:
    pane: str
    """The heading of the pane that offers this view. A page's second pane shows the scenes in one frame."""
    name: str
    caption: str
    placements: Placements
    colours_objects: bool = False
    """Whether it opens with the tables' colours rather than one colour per scene."""
    lines: Table | None = None
    """The table whose rows are drawn as lines."""
    arrows: bool = False
    apart: bool = False
    """Whether each layer stands on a patch of ground of its own."""
    group: int = 0
    """A page shows one group of views at a time."""


def viewer_page(
    template: str,
    layers: Sequence[Layer],
    views: Sequence[View],
    tables: Sequence[Table],
    groups: Sequence[str] = (),
    **values: Any,
) -> str:
    positions = {id(table): position for position, table in enumerate(tables)}
    data = {
        "layers": [layer.to_json() for layer in layers],
        "views": [_view_json(view, layers) | {"lines": positions.get(id(view.lines))} for view in views],
    }
    panes = list(dict.fromkeys(view.pane for view in views))
    scripts = [asset(name) for name in SCRIPTS]
    return render(template, scripts, data=data, layers=layers, panes=panes, tables=tables, groups=groups, **values)


def metre_cells(centre: Iterable[float]) -> list[str]:
    return [f"{metres:z.2f}" for metres in centre]


def object_table(
    title: str, note: str, layers: Sequence[Layer], position: int, nodes: Iterable[int], colour: str
) -> Table:
    """Some objects of one layer, with their centres in that scene's own frame."""
    layer, rows = layers[position], []
    for node in nodes:
        index = layer.scene.index[node]
        cells = [str(node), layer.label(node), *metre_cells(layer.scene.centres[index])]
        rows.append(Row(cells, [(position, index)], colour))
    return Table(title, ("Id", "Label", "x (m)", "y (m)", "z (m)"), rows, note, text_columns=(1,))


def _view_json(view: View, layers: Sequence[Layer]) -> dict[str, Any]:
    cloud = np.concatenate([moved(T, layers[i].bulk) for i, T in view.placements.items()])
    placed = [
        {"layer": i, "pose": (T @ make_pose(translation=layers[i].origin))[:3].ravel().tolist()}
        for i, T in view.placements.items()
    ]
    has_surfaces = any(layers[i].scene.has_points for i in view.placements)
    return {
        "pane": view.pane,
        "group": view.group,
        "name": view.name,
        "caption": view.caption,
        "colourBy": "object" if view.colours_objects else "scene",
        "arrows": view.arrows,
        "apart": view.apart,
        "placed": placed,
        "maxSpacing": None if view.apart else _joint_spacing_m(view, layers),
        "bottom": cloud[:, 2].min(),
        "top": cloud[:, 2].max(),
        "cut": TOP_SHARE if has_surfaces and _has_ceiling(cloud) else 1.0,
    }


def _joint_spacing_m(view: View, layers: Sequence[Layer]) -> float:
    """Where many layers overlap, smaller dots close the surface. The factor leaves two layers' dots as they are."""
    return np.sqrt(2) * spacing_m(np.concatenate([moved(T, layers[i].points) for i, T in view.placements.items()]))


def _has_ceiling(cloud: np.ndarray) -> bool:
    """Whether a lid over the floor plan would hide the inside from above."""
    shares = (cloud - cloud.min(axis=0)) / np.maximum(np.ptp(cloud, axis=0), np.finfo(float).tiny)
    cells = np.round(shares[:, :2] * (PLAN_CELLS - 1)) @ [PLAN_CELLS, 1]
    covered = cells[shares[:, 2] > TOP_SHARE]
    return len(np.unique(covered)) > CEILING_SHARE * len(np.unique(cells))
