"""The page for a mosaic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from sgalign.io.writers import pose_text
from sgalign.report.colours import GREY, RED, SLATE, nth_colour
from sgalign.report.layers import Layer, make_layers
from sgalign.report.staging import side_by_side, upright
from sgalign.report.viewer import WHOLE_LAYER, Detail, Row, Table, View, metre_cells, viewer_page
from sgalign.scene import Scene

if TYPE_CHECKING:
    from sgalign.tasks import Link, Mosaic


def mosaic_page(
    scenes: Sequence[Scene], built: Mosaic, names: Sequence[str] | None = None, synthetic: bool = False
) -> str:
    """One offline HTML page that shows `built = mosaic(scenes)`, a component at a time."""
    names = [f"scene {position}" for position in range(len(scenes))] if names is None else names
    colours = {i: nth_colour(place) for place, i in enumerate(chain.from_iterable(built.components))}
    layers = make_layers(scenes, names, [colours[i] for i in range(len(scenes))])
    links = _links("Links", "The alignments that hold the mosaic together.", layers, built.links, SLATE)
    rejected = _links(
        "Rejected", "Alignments that broke a cycle, or failed a second look.", layers, built.rejected, RED
    )
    views = []
    for group, component in enumerate(built.components):
        together = upright(layers, {i: built.poses[i] for i in component})
        apart = side_by_side(layers, together)
        fitted = "All in one frame" if len(component) > 1 else _why_alone(built, component[0], names)
        views += [
            View(
                "Before", "Apart", "Set apart; lines join scenes that fit", apart, lines=links, apart=True, group=group
            ),
            View("After", "Mosaic", fitted, together, colours_objects=bool(built.objects[group]), group=group),
        ]
    tables = [_scenes(layers, built), _objects(layers, built), links, rejected]
    groups = [
        f"Component {number}: {len(component):,} scenes" if len(component) > 1 else f"Component {number}: alone"
        for number, component in enumerate(built.components)
    ]
    return viewer_page("mosaic.html", layers, views, tables, groups, built=built, synthetic=synthetic)


def _why_alone(built: Mosaic, index: int, names: Sequence[str]) -> str:
    refusal = built.refusals.get(index)
    return "This scene fits no other" + ("" if refusal is None else f". {refusal.told(names)}")


def _scenes(layers: Sequence[Layer], built: Mosaic) -> Table:
    link_counts = Counter(end for link in built.links for end in (link.src, link.ref))
    rows = []
    for number, component in enumerate(built.components):
        for i in component:
            layer = layers[i]
            counts = (number, link_counts[i], len(layer.scene.ids), len(layer.scene.points))
            direction = f"Takes a point of {layer.name} into the frame of component {number}."
            detail = Detail(direction, pose_text(built.poses[i]))
            rows.append(Row([layer.name, *map(str, counts)], [(i, WHOLE_LAYER)], layer.colour, detail))
    return Table("Scenes", ("Scene", "Component", "Links", "Objects", "Points"), rows, text_columns=(0,))


def _objects(layers: Sequence[Layer], built: Mosaic) -> Table:
    rows: list[Row] = []
    for number, objects in enumerate(built.objects):
        for merged in objects:
            members = [(i, layers[i].scene.index[node]) for i, node in merged.sources]
            seen_by = len({i for i, _ in members})
            cells = [str(merged.id), merged.label or "", str(number), str(seen_by), *metre_cells(merged.centre)]
            rows.append(Row(cells, members, nth_colour(len(rows)) if seen_by > 1 else GREY))
    columns = ("Id", "Label", "Component", "Seen by", "x (m)", "y (m)", "z (m)")
    return Table("Objects", columns, rows, "Centres are in the component's frame.", text_columns=(1,))


def _links(title: str, note: str, layers: Sequence[Layer], links: Sequence[Link], colour: str) -> Table:
    rows = [
        Row(
            [layers[link.src].name, layers[link.ref].name, f"{link.confidence:.2f}"],
            [(link.src, WHOLE_LAYER), (link.ref, WHOLE_LAYER)],
            colour,
        )
        for link in links
    ]
    return Table(title, ("Scene", "Onto", "Confidence"), rows, note, text_columns=(0, 1))
