"""The page for a mosaic."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from sgalign.io.writers import pose_text
from sgalign.report.colours import GREY, RED, SLATE, nth_colour
from sgalign.report.layers import Layer, make_layers
from sgalign.report.placement import side_by_side, upright
from sgalign.report.tables import CENTRE_COLUMNS, WHOLE_LAYER, Detail, Listing, TableRow, listing
from sgalign.report.viewer import PaneView, viewer_page
from sgalign.scene import Scene
from sgalign.tasks import Link, MergedObject, Mosaic

NO_CANDIDATE = "no other scene was alike enough to try"


def mosaic_page(
    scenes: Sequence[Scene], built: Mosaic, names: Sequence[str] | None = None, synthetic: bool = False
) -> str:
    """One offline HTML page that shows `built = mosaic(scenes)`, a component at a time."""
    names = [f"scene {position}" for position in range(len(scenes))] if names is None else names
    colours = {i: nth_colour(place) for place, i in enumerate(chain.from_iterable(built.components))}
    layers = make_layers(scenes, names, [colours[i] for i in range(len(scenes))])
    links = _links("Links", "The alignments that hold the mosaic together.", layers, built.links, SLATE)
    rejected = _links("Rejected", "Alignments that broke a loop, or failed verification.", layers, built.rejected, RED)
    views, groups = [], []
    for group, component in enumerate(built.components):
        together = upright(layers, {i: built.poses[i] for i in component})
        apart = side_by_side(layers, together)
        fitted = "All in one frame" if len(component) > 1 else "This scene fits no other"
        caption = "Set apart; lines join scenes that fit"
        views += [
            PaneView("Before", "Apart", caption, apart, lines=links, apart=True, group=group),
            PaneView("After", "Mosaic", fitted, together, colours_objects=bool(built.objects[group]), group=group),
        ]
        holds = f"{len(component):,} scenes" if len(component) > 1 else layers[component[0]].short_name
        groups.append(f"Component {group}: {holds}")
    tables = [_scenes(layers, built), _objects(layers, built), links, rejected]
    values = {"built": built, "left_out": _left_out(built), "synthetic": synthetic}
    return viewer_page("mosaic.html", layers, views, tables, groups, **values)


def _left_out(built: Mosaic) -> dict[str, list[int]]:
    """The scenes that fit no other, by the reason."""
    by_reason: dict[str, list[int]] = {}
    for first, *others in built.components:
        if not others and len(built.components) > 1:
            refusal = built.refusals.get(first)
            by_reason.setdefault(NO_CANDIDATE if refusal is None else refusal.reason, []).append(first)
    return by_reason


def _scenes(layers: Sequence[Layer], built: Mosaic) -> Listing:
    link_counts = Counter(end for link in built.links for end in (link.src, link.ref))
    rows = []
    for number, component in enumerate(built.components):
        for i in component:
            layer = layers[i]
            counts = (number, link_counts[i], len(layer.scene.ids), len(layer.scene.points))
            direction = f"Takes a point of {layer.name} into the frame of component {number}."
            detail = Detail(direction, pose_text(built.poses[i]))
            rows.append(TableRow([layer.short_name, *map(str, counts)], [(i, WHOLE_LAYER)], layer.colour, detail))
    return Listing("Scenes", ("Scene", "Component", "Links", "Objects", "Points"), rows, len(rows))


def _objects(layers: Sequence[Layer], built: Mosaic) -> Listing:
    def row_of(item: tuple[int, MergedObject]) -> TableRow:
        number, merged = item
        members = [(i, layers[i].scene.index[node]) for i, node in merged.sources]
        seen_by = len({i for i, _ in members})
        centre = map(layers[members[0][0]].metres, merged.centre)
        cells = [merged.label or "", str(seen_by), str(merged.id), str(number), *centre]
        return TableRow(cells, members, nth_colour(merged.id) if seen_by > 1 else GREY)

    items = [(number, merged) for number, objects in enumerate(built.objects) for merged in objects]
    columns = ("Object", "Seen by", "Id", "Component", *CENTRE_COLUMNS)
    return listing("Objects", columns, items, row_of, note="Centres are in the component's frame.")


def _links(title: str, note: str, layers: Sequence[Layer], links: Sequence[Link], colour: str) -> Listing:
    def row_of(link: Link) -> TableRow:
        ends = (link.src, link.ref)
        cells = [" → ".join(layers[i].short_name for i in ends), f"{link.confidence:.2f}"]
        return TableRow(cells, [(i, WHOLE_LAYER) for i in ends], colour)

    return listing(title, ("Scenes", "Confidence"), links, row_of, note=note)
