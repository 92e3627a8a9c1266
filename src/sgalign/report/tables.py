"""The tables under a page's 3D views. A row and its objects light up together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from sgalign.report.layers import Layer

MAX_ROWS = 5000  # a longer table keeps a browser from opening the page quickly
WHOLE_LAYER = -1
CENTRE_COLUMNS = ("x (m)", "y (m)", "z (m)")

Item = TypeVar("Item")
Member = tuple[int, int]
"""A layer's position, and an object's position in its scene or WHOLE_LAYER."""


class Detail(NamedTuple):
    """A pose that is shown while its row is selected."""

    direction: str
    matrix: str


@dataclass(frozen=True)
class TableRow:
    cells: Sequence[str]
    members: Sequence[Member]
    colour: str
    detail: Detail | None = None
    motion: dict[str, Any] | None = None
    """An arrow, in the coordinates in which the last member's layer is packed."""


@dataclass(frozen=True)
class Listing:
    """One table. Its key columns come first, since a phone shows only those."""

    title: str
    columns: Sequence[str]
    rows: Sequence[TableRow]
    total: int
    """How many rows there would be without MAX_ROWS."""
    note: str = ""
    text_columns: Sequence[int] = (0,)
    """The others hold numbers."""
    paints: Literal["row", "scene", "nothing"] = "row"
    """Whose colour the rows' objects take."""


def listing(
    title: str, columns: Sequence[str], items: Sequence[Item], row_of: Callable[[Item], TableRow], **options: Any
) -> Listing:
    return Listing(title, columns, [row_of(item) for item in items[:MAX_ROWS]], len(items), **options)


def object_listing(
    title: str, note: str, layers: Sequence[Layer], position: int, nodes: Sequence[int], colour: str
) -> Listing:
    """Some objects of one layer, with their centres in that scene's own frame."""
    layer = layers[position]

    def row_of(node: int) -> TableRow:
        index = layer.scene.index[node]
        cells = [layer.label(node), str(node), *map(layer.metres, layer.scene.centres[index])]
        return TableRow(cells, [(position, index)], colour)

    return listing(title, ("Object", "Id", *CENTRE_COLUMNS), nodes, row_of, note=note)
