"""What generated rooms contain: the kinds of object, their sizes, and which belong in which room."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sgalign.synthetic import shapes
from sgalign.synthetic.shapes import Shape, Span

SIZE_SPREAD = 0.2  # each edge of a model differs from the typical size by up to this share
COLOURS = ("white", "black", "brown", "gray", "beige", "blue", "green", "red", "yellow")
STATES = ("new", "old", "clean", "dirty")
ROUND_SHAPES = (shapes.round_table, shapes.lamp, shapes.plant, shapes.vase, shapes.tub, shapes.cushion)

Place = Literal["against wall", "free", "on wall", "on top"]


@dataclass(frozen=True)
class Kind:
    build: Callable[[np.random.Generator], Shape]
    size_m: tuple[float, float, float]
    place: Place
    material: str
    holds: tuple[str, ...] = ()
    """Labels of the things that may rest on it."""
    surface: float = 1.0
    """Where they rest, as a share of its height."""
    seats: tuple[str, int] | None = None
    """The label of the seats drawn up to it, and how many at most."""
    above_floor_m: Span = (0.0, 0.0)
    movable: bool = False


_ORNAMENTS = ("vase", "book", "box", "table lamp", "flowers", "basket")
_DISHES = ("bowl", "bottle", "vase", "book", "flowers")
_WORK = ("monitor", "monitor", "book", "table lamp", "printer", "box")
_COOKING = ("microwave", "kettle", "bowl", "bottle", "basket")

KINDS = {
    "bed": Kind(shapes.bed, (1.4, 2.05, 0.95), "against wall", "padded", ("pillow", "clothes"), 0.55),
    "sofa": Kind(shapes.sofa, (2.0, 0.9, 0.85), "against wall", "padded", ("pillow", "pillow", "clothes"), 0.5),
    "wardrobe": Kind(shapes.cabinet, (1.3, 0.6, 1.85), "against wall", "wooden", ("box",)),
    "commode": Kind(shapes.cabinet, (1.0, 0.45, 0.9), "against wall", "wooden", _ORNAMENTS),
    "cabinet": Kind(shapes.cabinet, (0.75, 0.42, 1.2), "against wall", "metal", _ORNAMENTS),
    "nightstand": Kind(shapes.cabinet, (0.45, 0.4, 0.55), "against wall", "wooden", _ORNAMENTS, movable=True),
    "tv stand": Kind(shapes.cabinet, (1.5, 0.45, 0.5), "against wall", "wooden", ("tv",)),
    "kitchen counter": Kind(shapes.cabinet, (1.9, 0.62, 0.9), "against wall", "stone", _COOKING),
    "shelf": Kind(shapes.shelf, (0.95, 0.35, 1.7), "against wall", "wooden"),
    "desk": Kind(shapes.desk, (1.45, 0.7, 0.75), "against wall", "wooden", _WORK, seats=("office chair", 1)),
    "refrigerator": Kind(shapes.block, (0.65, 0.65, 1.7), "against wall", "metal"),
    "stove": Kind(shapes.cabinet, (0.6, 0.6, 0.88), "against wall", "metal", ("kettle", "bowl")),
    "washing machine": Kind(shapes.block, (0.6, 0.58, 0.85), "against wall", "metal", ("basket", "bottle")),
    "bathtub": Kind(shapes.tub, (1.6, 0.78, 0.56), "against wall", "ceramic"),
    "toilet": Kind(shapes.toilet, (0.42, 0.68, 0.8), "against wall", "ceramic"),
    "bench": Kind(shapes.table, (1.2, 0.38, 0.45), "against wall", "wooden", ("pillow", "bag"), movable=True),
    "dining table": Kind(shapes.table, (1.6, 0.9, 0.75), "free", "wooden", _DISHES, seats=("chair", 6)),
    "table": Kind(shapes.round_table, (0.95, 0.95, 0.74), "free", "plastic", _DISHES, seats=("chair", 3)),
    "coffee table": Kind(shapes.table, (1.0, 0.55, 0.42), "free", "glass", _DISHES, movable=True),
    "side table": Kind(shapes.round_table, (0.5, 0.5, 0.55), "free", "wooden", _ORNAMENTS, movable=True),
    "armchair": Kind(shapes.sofa, (0.85, 0.8, 0.9), "free", "leather", ("pillow",), 0.5, movable=True),
    "chair": Kind(shapes.chair, (0.45, 0.47, 0.9), "free", "wooden", movable=True),
    "office chair": Kind(shapes.office_chair, (0.6, 0.6, 1.05), "free", "padded", movable=True),
    "stool": Kind(shapes.table, (0.36, 0.36, 0.5), "free", "wooden", movable=True),
    "ottoman": Kind(shapes.cushion, (0.6, 0.6, 0.4), "free", "padded", movable=True),
    "lamp": Kind(shapes.lamp, (0.42, 0.42, 1.55), "against wall", "metal", movable=True),
    "plant": Kind(shapes.plant, (0.6, 0.6, 1.15), "against wall", "ceramic", movable=True),
    "trash can": Kind(shapes.tub, (0.32, 0.32, 0.45), "against wall", "plastic", movable=True),
    "suitcase": Kind(shapes.block, (0.45, 0.26, 0.65), "free", "plastic", movable=True),
    "door": Kind(shapes.block, (0.9, 0.06, 1.9), "against wall", "wooden"),
    "window": Kind(shapes.block, (1.2, 0.05, 1.1), "on wall", "glass", above_floor_m=(0.8, 1.0)),
    "curtain": Kind(shapes.curtain, (0.9, 0.2, 1.7), "on wall", "velvet", above_floor_m=(0.1, 0.3)),
    "picture": Kind(shapes.block, (0.6, 0.04, 0.5), "on wall", "wooden", above_floor_m=(1.2, 1.7)),
    "mirror": Kind(shapes.block, (0.55, 0.04, 0.85), "on wall", "glass", above_floor_m=(0.9, 1.3)),
    "whiteboard": Kind(shapes.block, (1.5, 0.05, 0.95), "on wall", "plastic", above_floor_m=(0.9, 1.1)),
    "radiator": Kind(shapes.block, (0.95, 0.13, 0.55), "on wall", "metal", above_floor_m=(0.12, 0.2)),
    "kitchen cabinet": Kind(shapes.block, (0.9, 0.34, 0.65), "on wall", "wooden", above_floor_m=(1.45, 1.55)),
    "sink": Kind(shapes.tub, (0.6, 0.46, 0.22), "on wall", "ceramic", above_floor_m=(0.65, 0.75)),
    "towel": Kind(shapes.curtain, (0.45, 0.1, 0.7), "on wall", "velvet", above_floor_m=(0.7, 1.1)),
    "tv": Kind(shapes.screen, (1.0, 0.22, 0.68), "on top", "plastic"),
    "monitor": Kind(shapes.screen, (0.55, 0.2, 0.45), "on top", "plastic", movable=True),
    "printer": Kind(shapes.cabinet, (0.42, 0.35, 0.25), "on top", "plastic", movable=True),
    "microwave": Kind(shapes.block, (0.48, 0.36, 0.28), "on top", "metal"),
    "table lamp": Kind(shapes.lamp, (0.26, 0.26, 0.45), "on top", "metal", movable=True),
    "flowers": Kind(shapes.plant, (0.28, 0.28, 0.42), "on top", "ceramic", movable=True),
    "vase": Kind(shapes.vase, (0.18, 0.18, 0.32), "on top", "ceramic", movable=True),
    "bottle": Kind(shapes.vase, (0.1, 0.1, 0.3), "on top", "glass", movable=True),
    "kettle": Kind(shapes.vase, (0.22, 0.2, 0.24), "on top", "metal", movable=True),
    "bowl": Kind(shapes.tub, (0.26, 0.26, 0.11), "on top", "ceramic", movable=True),
    "basket": Kind(shapes.tub, (0.34, 0.26, 0.2), "on top", "plastic", movable=True),
    "book": Kind(shapes.block, (0.26, 0.19, 0.07), "on top", "cardboard", movable=True),
    "box": Kind(shapes.block, (0.34, 0.26, 0.22), "on top", "cardboard", movable=True),
    "bag": Kind(shapes.cushion, (0.38, 0.24, 0.34), "on top", "leather", movable=True),
    "pillow": Kind(shapes.cushion, (0.45, 0.36, 0.18), "on top", "padded", movable=True),
    "clothes": Kind(shapes.cushion, (0.5, 0.34, 0.12), "on top", "velvet", movable=True),
}
LYING = ("book", "pillow", "clothes")  # 3DSSG says that these lie on their support, where the rest stand on it

# Per kind of room, each label with its least and greatest count. The large things come first, while there is space.
_EVERYWHERE = {"window": (1, 2), "radiator": (0, 1), "picture": (0, 3), "trash can": (0, 1), "plant": (0, 2)}
# fmt: off
CONTENTS = {
    "bedroom": {"bed": (1, 1), "wardrobe": (1, 2), "nightstand": (1, 2), "desk": (0, 1), "commode": (0, 1),
                "armchair": (0, 1), "suitcase": (0, 1), "lamp": (0, 1), "curtain": (0, 2), "mirror": (0, 1)},
    "living room": {"sofa": (1, 2), "tv stand": (1, 1), "coffee table": (1, 1), "shelf": (0, 2), "armchair": (0, 2),
                    "side table": (0, 2), "commode": (0, 1), "ottoman": (0, 1), "lamp": (1, 2), "curtain": (0, 2)},
    "kitchen": {"kitchen counter": (1, 2), "refrigerator": (1, 1), "stove": (1, 1), "table": (1, 1), "shelf": (0, 1),
                "kitchen cabinet": (2, 4), "stool": (0, 2), "towel": (0, 1)},
    "dining room": {"dining table": (1, 1), "commode": (1, 2), "cabinet": (0, 2), "shelf": (0, 1), "bench": (0, 1),
                    "side table": (0, 1), "lamp": (0, 1), "curtain": (0, 2), "mirror": (0, 1)},
    "office": {"desk": (2, 3), "shelf": (1, 2), "cabinet": (1, 2), "table": (0, 1), "sofa": (0, 1),
               "whiteboard": (0, 1), "lamp": (0, 1), "suitcase": (0, 1)},
    "bathroom": {"bathtub": (1, 1), "toilet": (1, 1), "sink": (1, 2), "washing machine": (0, 1), "cabinet": (1, 2),
                 "bench": (0, 1), "stool": (1, 2), "mirror": (1, 1), "towel": (1, 3)},
}
# fmt: on
ROOM_KINDS = tuple(CONTENTS)


@dataclass(frozen=True, eq=False)
class Furniture:
    """One design of an object. A room can hold several copies of it."""

    label: str
    shape: Shape
    size_m: np.ndarray
    attributes: tuple[str, ...]


def draw_model(label: str, rng: np.random.Generator) -> Furniture:
    kind = KINDS[label]
    stretch = rng.uniform(1 - SIZE_SPREAD, 1 + SIZE_SPREAD, 3)
    size_m = kind.size_m * stretch
    words = [
        COLOURS[rng.integers(len(COLOURS))],
        kind.material,
        "round" if kind.build in ROUND_SHAPES else "rectangular",
        "tall" if stretch[2] > 1 else "low",
        STATES[rng.integers(len(STATES))],
    ]
    return Furniture(label, kind.build(rng).stretched(size_m), size_m, tuple(words))


def draw_contents(room_kind: str, rng: np.random.Generator) -> list[Furniture]:
    """The furniture of one room. Objects with the same label are copies of one model, except for pictures."""
    models = []
    for label, (least, most) in ({"door": (1, 1)} | CONTENTS[room_kind] | _EVERYWHERE).items():
        count = int(rng.integers(least, most + 1))
        if label == "picture":
            models += [draw_model(label, rng) for _ in range(count)]
        elif count:
            models += [draw_model(label, rng)] * count
    return models
