"""Tables of objects or of points: CSV, TSV and plain columns."""

from dataclasses import replace
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import cloud, nameless_cloud
from sgalign.io.files import count_lines
from sgalign.io.formats.cells import NO_VALUE, Cells, any_number, whole_number
from sgalign.io.formats.table_layout import find_layout
from sgalign.io.loaded import IN_DEGREES, Choices, Loaded
from sgalign.scene import MAX_OBJECTS, MAX_POINTS, Scene, check_count

LAYOUT_LINES = 200
MAX_LINE_CHARACTERS = 2**17  # room for a feature vector of 4,096 numbers
# What tells a cloud from a list of objects.
FEWEST_CLOUD_ROWS, MOST_BARE_OBJECTS = 500, 10_000
WIDEST_CLOUD_SPACING = 0.12  # metres between neighbouring points; objects stand further apart
FEWEST_POINTS_PER_ID = 5
SPACING_SAMPLE, SPACING_ROWS = 50, 20_000
# In degrees a town is a speck far from the origin, and far taller than wide, since its heights are still metres.
WIDEST_DEGREES, WIDEST_FLAT_DEGREES, SPECK_RATIO = 0.5, 0.1, 30


def read_table(path: Path, choices: Choices, of_points: bool | None = None) -> Loaded:
    """`of_points` is None where the content must tell a cloud from a list of objects."""
    with path.open("rb") as file:
        check_count(count_lines(file) - LAYOUT_LINES, MAX_POINTS, "or more rows")
    content = path.read_text("utf-8-sig").encode()  # with one kind of line end
    head = [line.decode() for line in islice(BytesIO(content), LAYOUT_LINES)] or [""]
    if b"\0" in content or max(map(len, head)) > MAX_LINE_CHARACTERS:
        raise InputError("is not a table of UTF-8 text; save it as one (in a spreadsheet, 'CSV UTF-8')")
    if head[0].casefold().startswith("ncols"):
        raise InputError("is a raster of heights, not a table; convert it to x, y, z rows, as gdal_translate does")
    layout = find_layout(head, choices, xyz_first=bool(of_points))
    if len(head) < layout.first_line or not len((cells := Cells(content, layout)).lines):
        raise InputError("has a header and no rows; export the table again")
    xyz, notes = cells.numbers(layout.centre), []
    if len(layout.centre) == 2:
        xyz = np.pad(xyz, ((0, 0), (0, 1)))
        notes.append("there is no column z, so every height is 0")
    sample = xyz[:: 1 + len(xyz) // SPACING_ROWS]
    of_points = _is_cloud(cells, xyz) if of_points is None else of_points
    if not (choices.units or layout.units) and _in_degrees(sample[np.isfinite(sample).all(axis=1)], of_points):
        raise InputError(f"{IN_DEGREES}, or pass --units m if they are metres after all")
    loaded = _cloud(cells, xyz, choices) if of_points else _objects(cells, xyz)
    return replace(loaded, units=layout.units or "m", notes=(*loaded.notes, *notes))


def _in_degrees(xyz: np.ndarray, of_points: bool) -> bool:
    reach = np.sort(np.abs(xyz[:, :2]).max(axis=0, initial=0))
    if len(xyz) < 2 or (reach > (90, 360)).any():
        return False
    width, height = np.ptp(xyz[:, :2], axis=0).max(), xyz[:, 2].max().item() - xyz[:, 2].min().item()
    is_crowded = width < WIDEST_FLAT_DEGREES and (height == 0 or not of_points)
    return 0 < width < min(WIDEST_DEGREES, reach[1] / SPECK_RATIO) and (height > SPECK_RATIO * width or is_crowded)


def _is_cloud(cells: Cells, xyz: np.ndarray) -> bool:
    layout = cells.layout
    if layout.ids and len(xyz) >= FEWEST_POINTS_PER_ID * len(cells.distinct(layout.ids[0], lambda *_: None)[0]):
        return True
    if not layout.ids and len(xyz) > (MAX_OBJECTS if layout.label else MOST_BARE_OBJECTS):
        return True
    points = xyz[:SPACING_ROWS][np.isfinite(xyz[:SPACING_ROWS]).all(axis=1)]
    if len(points) < FEWEST_CLOUD_ROWS:
        return False
    with np.errstate(over="ignore"):
        distances = (np.linalg.norm(points - point, axis=1) for point in points[:: len(points) // SPACING_SAMPLE])
        return bool(np.median([row[row > 0].min(initial=np.inf) for row in distances]) < WIDEST_CLOUD_SPACING)


def _label(cell: str, mark: str) -> str:
    cell = cell[1:-1] if cell[:1] == cell[-1:] == '"' else cell  # a quote after a space is left to us
    class_number = whole_number(cell, mark)
    return ("" if cell.casefold() in NO_VALUE else cell) if class_number is None else str(class_number)


def _objects(cells: Cells, centres: np.ndarray) -> Loaded:
    layout, count, notes = cells.layout, len(centres), []
    check_count(count, MAX_OBJECTS, "objects (a cloud needs --format points)")
    ids, labels = list(range(1, count + 1)), {}
    for column in layout.ids[:1]:
        numbers, codes = cells.distinct(column, whole_number)
        if set(numbers) == {None} and set(cells.distinct(column, lambda cell, _: any_number(cell))[0]) == {None}:
            notes.append(f"{layout.names[column]} holds no numbers, so the objects are numbered from 1 in order")
            break
        unread = np.array([node is None for node in numbers])[codes] & np.isfinite(centres).all(axis=1)
        advice = "give each row a whole number, stored as text if it is long, or pass --instance-field none"
        cells.refuse(unread, column, f"is not an exact id; {advice}")
        taken = set(numbers)
        spare = (node for node in range(2 * count) if node not in taken)  # for rows that are about to be dropped
        ids = [next(spare) if numbers[code] is None else numbers[code] for code in codes.tolist()]
    for column in layout.label:
        texts, codes = cells.distinct(column, _label)
        labels = dict(zip(ids, np.array(texts, object)[codes], strict=True))
    vectors = zip(ids, cells.numbers(layout.features), strict=True) if layout.features else ()
    features = {node: vector for node, vector in vectors if np.isfinite(vector).all()}
    sizes = cells.numbers(layout.sizes) if layout.sizes else None
    if layout.guessed:
        roles = dict(zip(layout.centre, "xyz", strict=False)) | dict.fromkeys(layout.ids, "id")
        columns = (roles.get(c, "class" if c in layout.label else "(unused)") for c in range(len(layout.names)))
        notes.append(f"there is no header, so the columns are read as: {' '.join(columns)}")
    if count > MOST_BARE_OBJECTS and not layout.ids:
        notes.append("each row is taken as an object; if they are the points of a cloud, pass --format points")
    return Loaded(Scene.from_objects(ids, centres, labels, None, sizes, None, features), "table of objects", (*notes,))


def _cloud(cells: Cells, xyz: np.ndarray, choices: Choices) -> Loaded:
    layout, fields, names = cells.layout, {}, np.empty(0, object)
    for column in layout.ids:
        ids, codes = cells.distinct(column, lambda c, mark: -1 if c.casefold() in NO_VALUE else whole_number(c, mark))
        unread = np.array([node is None for node in ids])[codes]
        cells.refuse(unread, column, "is not a whole number; name another column with --instance-field")
        fields[layout.names[column]] = np.array(ids, np.int64)[codes]
    for column in layout.label:
        texts, codes = cells.distinct(column, _label)
        if all(text.removeprefix("-").isdecimal() for text in texts if text):
            fields[layout.names[column]] = np.array([text or "nan" for text in texts], float)[codes]
        else:  # names go through the choice of each object's class as their codes, which is far quicker
            names, merged = np.unique(np.array(texts, object), return_inverse=True)
            fields[layout.names[column]] = merged[codes]
            choices = replace(choices, label_fields=(layout.names[column],))
    if layout.guessed and not choices.instance_fields:
        return nameless_cloud({} if len(names) else fields, choices, "table of points", xyz)
    loaded = cloud(fields, choices, "table of points", xyz)
    labels = {node: names[int(code)] if len(names) else code for node, code in loaded.scene.labels.items()}
    return replace(loaded, scene=replace(loaded.scene, labels={node: text for node, text in labels.items() if text}))
