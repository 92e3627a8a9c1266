"""Generated places other than rooms. The numbers are everyday sizes in metres."""

import numpy as np

from sgalign.geometry.rigid import make_pose, rotations_by
from sgalign.synthetic.solids import Form, Place

Rng = np.random.Generator


def make_street(rng: Rng, length_m: float = 160.0) -> Place:
    """A road along x between buildings, parked cars, poles, hedges and trees. Some streets are nearly bare."""
    place, half = Place(), rng.uniform(4, 12)
    _add_ground(place, rng, length_m, rng.choice([0.0, 0.5, 2.0]), half + 4)
    built, parked, green = rng.uniform(0.1, 1), rng.uniform(0, 0.7), rng.uniform(0, 1)
    for side in (-1, 1):
        place.add("pavement", Form.BOX, (0, side * (half + 1.5), 0), (3 * length_m, 3, 0.25))
        x = -length_m * 0.8
        while x < length_m * 0.8:
            size = rng.uniform((6, 6, 3), (30, 16, 18))
            if rng.random() < built:
                y, yaw = side * (half + 3 + rng.exponential(4) + size[1] / 2), rng.normal(0, 0.1)
                place.add("building", Form.BOX, (x + size[0] / 2, y, size[2] / 2), size, (0, 0, yaw))
                for _ in range(rng.integers(4)):
                    porch = rng.uniform((1, 1, 1), (6, 4, size[2]))
                    place.add(
                        None, Form.BOX, (x + rng.uniform(0, size[0]), y - side * size[1] / 2, porch[2] / 2), porch
                    )
            x += size[0] + rng.exponential(5)
        for x in np.arange(-length_m * 0.7, length_m * 0.7, 6.0):
            if rng.random() < parked:
                place.include(_car(rng), _standing(x + rng.normal(0, 0.6), side * (half - 1), rng.normal(0, 0.05)))
            if rng.random() < 0.25:
                place.add(
                    "pole",
                    Form.CYLINDER,
                    (x + rng.uniform(0, 6), side * (half + 0.5), 0),
                    (0.2, 0.2, rng.uniform(5, 16)),
                )
            if rng.random() < green / 2:
                place.include(
                    _tree(rng, rng.uniform(4, 12)),
                    _standing(x + rng.uniform(0, 6), side * (half + 1 + rng.exponential(6))),
                )
            if rng.random() < green / 4:
                place.add(
                    "hedge", Form.BOX, (x, side * (half + 4), 0), rng.uniform((2, 1, 2), (9, 2, 4)), free_path_m=0.2
                )
    along = np.arange(-length_m / 2, length_m / 2)
    place.walk = np.column_stack(
        [along, rng.uniform(-1, 1) + np.sin(along / 20), np.full(len(along), rng.uniform(1.2, 2.2))]
    )
    return place


def make_forest(rng: Rng, width_m: float = 80.0) -> Place:
    place, height_m = Place(), rng.uniform(8, 28)
    _add_ground(place, rng, width_m, rng.choice([0.5, 3.0]), 4)
    for x, y in rng.uniform(-width_m / 2, width_m / 2, (int(width_m**2 / rng.uniform(25, 90)), 2)):
        place.include(_tree(rng, height_m * rng.uniform(0.4, 1.2)), _standing(x, y))
    place.walk = np.linspace((-width_m / 3, 0, 1.6), (width_m / 3, 0, 1.6), 60)
    return place


def make_figure(rng: Rng, size_m: float = 0.2) -> Place:
    """A small rounded thing, such as a statue, about the origin."""
    place, centres = Place(), [np.zeros(3)]
    for part in range(rng.integers(5, 25)):
        centre = centres[rng.integers(len(centres))] + rng.normal(0, 0.13 * size_m, 3)
        form = Form(rng.choice(list(Form), p=(0.1, 0.75, 0.15)))
        place.add(None if part else "figure", form, centre, size_m * rng.uniform(0.08, 0.5, 3), rng.normal(size=3))
        centres.append(0.8 * centre)
    return place


def make_machine(rng: Rng, size_m: float = 8.0) -> Place:
    """Boxes and pipes at right angles about the origin, as in a CAD model. Half of them are symmetric but for a few."""
    place, symmetric = Place(), rng.random() < 0.5
    if rng.random() < 0.4:  # a tank or a hull, which fits itself in many ways
        place.add(
            "hull",
            Form.CYLINDER,
            (0, 0, 0),
            size_m * rng.uniform(0.1, 0.3) * np.array([1, 1, 0]) + (0, 0, 1.3 * size_m),
            (0, np.pi / 2, 0),
        )
    for _ in range(rng.integers(5, 20) // (1 + len(place.solids))):
        form, size = Form(rng.choice([Form.BOX, Form.BOX, Form.CYLINDER])), size_m * np.exp(rng.uniform(-3.2, -0.3, 3))
        size[1] = size[0] if form == Form.CYLINDER else size[1]
        centre, turn = size_m * rng.normal(0, (0.2, 0.15, 0.07)), np.eye(3)[rng.integers(3)] * np.pi / 2
        for side in (1, -1)[: 1 + (symmetric and rng.random() < 0.85)]:
            place.add("part", form, centre * (1, side, 1), size, turn)
    return place


def make_craft(rng: Rng, size_m: float = 8.0) -> Place:
    """A smooth hull along x, which fits itself when it rolls or turns round, with a few fins and pods."""
    place, girth = Place(), rng.uniform(0.1, 0.35)
    form = Form(rng.choice([Form.ELLIPSOID, Form.CYLINDER], p=(0.7, 0.3)))
    place.add("hull", form, (0, 0, 0), size_m * np.array([girth * rng.choice([1, 0.8]), girth, 1.6]), (0, np.pi / 2, 0))
    for _ in range(rng.integers(2, 6)):
        size = size_m * np.exp(rng.uniform(np.log([0.08, 0.08, 0.015]), np.log([0.4, 0.9, 0.12])))
        x, form = size_m * rng.uniform(-0.7, 0.6), Form(rng.choice([Form.ELLIPSOID, Form.BOX], p=(0.8, 0.2)))
        roll, sweep = rng.choice([0, rng.uniform(-0.6, 0.6), np.pi / 2]), rng.uniform(0, 0.5)
        for side in (1, -1)[: 1 + (roll < 1)]:
            R = rotations_by(np.array([[side * roll, 0, 0], [0, 0, side * sweep]]))
            fin = Place()
            fin.add("fin", form, (0, side * (size[1] + girth * size_m / 2) / 2, 0), size)
            place.include(fin, make_pose(R[0] @ R[1], np.array([x, 0, 0])))
    return place


def make_repeating(rng: Rng, design: int, oddities_per_bay: float | None = None, bays: int = 14) -> Place:
    """Equal bays along x, under a ceiling or not, with oddities that differ from place to place.

    The number `design` fixes what a bay holds and how large it is; the height of the walk is then 1.5 m.
    """
    plan, place, bay = np.random.default_rng(design), Place(), Place()
    period, half = np.exp(plan.uniform(0.3, 2.1)), np.exp(plan.uniform(0, 2.1))
    height, length = plan.uniform(2.4, 3 + half / 2), bays * max(period, half, 3)
    place.add("floor", Form.BOX, (0, 0, -0.1), (length, 6 * half, 0.2))
    if plan.random() < 0.7:
        place.add("ceiling", Form.BOX, (0, 0, height + 0.1), (length, 6 * half, 0.2))
    for side in (-1, 1)[: plan.choice([0, 1, 2, 2, 2])]:
        place.add("wall", Form.BOX, (0, side * (half + 0.1), height / 2), (length, 0.2, height))
    both_sides, slots = plan.random() < 0.6, []
    for kind in range(plan.integers(1, 7)):
        size = np.exp(plan.uniform(np.log(0.08), np.log([period, half * 0.7, height * 1.3])))
        y = plan.choice([half - size[1] / 2, half, plan.uniform(0.4, 1) * half]) * plan.choice([-1, 1])
        centre = np.array(
            [plan.uniform(0, period), y, plan.choice([size[2] / 2, size[2] / 2, plan.uniform(0, height)])]
        )
        form, present = Form(plan.choice(list(Form), p=(0.75, 0.05, 0.2))), plan.choice([1, 1, 1, 0.9, 0.7, 0.5])
        jitter, levels = plan.choice([0, 0, 0, 0.02, 0.15]), plan.choice([1, 1, 1, 3]) if size[2] < height / 4 else 1
        for level in range(levels):
            for side in (1, -1)[: 1 + both_sides]:
                at = centre * (1, side, 1 if levels == 1 else 0) + (
                    0,
                    0,
                    (levels > 1) * (level + 0.3) * height / levels,
                )
                slots.append((f"fitting {kind}", form, at, size, present, jitter))
    for x in np.arange(-length / 2, length / 2, period):
        for label, form, at, size, present, jitter in slots:
            if rng.random() < present:
                bay.add(label, form, at + rng.normal((x, 0, 0), (jitter, jitter, 0)), size)
    place.include(bay, np.eye(4))
    rate = plan.choice([0.15, 0.4, 0.8, 1.5]) if oddities_per_bay is None else oddities_per_bay
    _add_oddities(place, rng, plan, rate * bays, length, half)
    return place


def make_hall(rng: Rng, design: int) -> Place:
    """Rows and columns of one unit, such as a seat, a pillar or a tank, on both sides of an aisle. Some halls curve."""
    plan, place, unit = np.random.default_rng(design), Place(), Place()
    pitch = np.exp(plan.uniform(-0.2, 1.8) + plan.normal(0, 0.3, 2))
    aisle, rows, height = plan.uniform(0.7, 1.5 + pitch[1] / 3), plan.integers(1, 6), plan.uniform(2.4, 3 + pitch.max())
    length, half = plan.uniform(30, 45) + 12 * pitch[0], aisle + rows * pitch[1]
    for z in (-0.1, height + 0.1)[: plan.choice([1, 2, 2])]:
        place.add("floor" if z < 0 else "ceiling", Form.BOX, (0, 0, z), (length, length, 0.2))
    bend = plan.choice([0, 0, 0, 0.4]) / length
    for side in (-1, 1)[: plan.choice([0, 2, 2]) * (bend == 0)]:
        place.add("wall", Form.BOX, (0, side * (half + 0.1), height / 2), (length, 0.2, height))
    for part in range(plan.integers(1, 5)):
        size = np.exp(plan.uniform(np.log(0.06), 0, 3) * plan.random()) * (
            *(0.9 * pitch),
            plan.choice([0.9, 1.5, height]),
        )
        at = *plan.uniform(-0.5, 0.5, 2) * (pitch - size[:2]), size[2] / 2 + (part > 0) * plan.uniform(0, 1.2)
        unit.add(None if part else "unit", Form(plan.choice(list(Form), p=(0.75, 0.05, 0.2))), at, size)
    present, jitter, facing = (
        plan.choice([1, 0.95, 0.85, 0.6]),
        plan.choice([0, 0, 0.01, 0.06]),
        plan.choice([0, np.pi]),
    )
    for x in np.arange(-length / 2, length / 2, pitch[0]):
        for y in np.outer([-1, 1], aisle + pitch[1] * (np.arange(rows) + 0.5)).ravel():
            if rng.random() < present:
                spot = rng.normal((x, y + bend * x * x / 2, bend * x + facing * (y < 0)), jitter)
                place.include(unit, _standing(*spot))
    _add_oddities(place, rng, plan, plan.choice([2, 6, 12, 25]), length, 1.6 * aisle)
    place.walk[:, 1] = bend * place.walk[:, 0] ** 2 / 2
    return place


def _add_oddities(place: Place, rng: Rng, plan: Rng, count: float, length: float, half: float) -> None:
    """About so many boxes, beside a walk along x."""
    usual, varied = plan.uniform(0.2, 0.5 + half / 5, 3), plan.choice([0, 0.3])
    for _ in range(rng.poisson(count)):
        size = usual * np.exp(rng.normal(0, varied, 3))
        x, y = rng.uniform(-length / 2, length / 2), rng.choice([-1, 1]) * rng.uniform(0.4, 0.9) * half
        place.add("oddity", Form.BOX, (x, y, size[2] / 2), size, (0, 0, varied * rng.normal(0, 3)))
    place.walk = np.linspace((-0.4 * length, 0, 1.5), (0.4 * length, 0, 1.5), 100)


def _standing(x: float, y: float, yaw: float = 0.0) -> np.ndarray:
    return make_pose(rotations_by(np.array([[0, 0, yaw]]))[0], np.array([x, y, 0.0]))


def _add_ground(place: Place, rng: Rng, width_m: float, relief_m: float, clear_m: float) -> None:
    """Level within `clear_m` of the x axis, with mounds beyond."""
    place.add("ground", Form.BOX, (0, 0, -1), (4 * width_m, 4 * width_m, 2))
    for _ in range(20 if relief_m else 0):
        size = np.array([*rng.uniform(10, 50, 2), 2 * rng.exponential(relief_m) + 0.1])
        y = rng.choice([-1, 1]) * (clear_m + size[1] / 2 + rng.uniform(0, width_m / 4))
        place.add(None, Form.ELLIPSOID, (rng.uniform(-0.6, 0.6) * width_m, y, 0), size)


def _car(rng: Rng) -> Place:
    car, size = Place(), rng.uniform((3.6, 1.6, 0.6), (5, 1.9, 1))
    car.add("car", Form.BOX, (0, 0, 0.25 + size[2] / 2), size)
    car.add(None, Form.ELLIPSOID, (rng.normal(0, 0.3), 0, 0.25 + size[2]), size * (0.7, 0.95, 1.6))
    return car


def _tree(rng: Rng, height_m: float) -> Place:
    tree, width_m = Place(), min(height_m * rng.uniform(0.25, 0.6), 7)
    tree.add(
        "tree", Form.CYLINDER, (0, 0, 0.35 * height_m), np.multiply(height_m, (0.03, 0.03, 0.8)), rng.normal(0, 0.03, 3)
    )
    for _ in range(2):
        centre = rng.normal((0, 0, 0.72 * height_m), width_m / 6)
        tree.add(
            None, Form.ELLIPSOID, centre, rng.uniform(0.6, 1, 3) * (width_m, width_m, height_m / 2), free_path_m=0.8
        )
    return tree
