"""Results as files that other programs read. Every one appears whole or not at all."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np

from sgalign.errors import InputError
from sgalign.geometry.rigid import moved
from sgalign.io.atomic import write_file, writing
from sgalign.io.formats.ply import OBJECT_COMMENT, TYPES
from sgalign.result import Alignment
from sgalign.scene import Scene

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LARGEST_PLY_ID = 2**31 - 1  # the widest integer that every PLY reader takes
COMMENT_CHARACTERS = 75  # of a label: escaped, they stay within the 1,024 bytes that Open3D allows a header line
WRITE_BLOCK_ROWS = 2**20
UNLABELLED_GREY = 160
COLOURS = ("red", "green", "blue")


def check_suffix(path: str | Path, *suffixes: str) -> str:
    """The name's suffix, which must be one of these: under another, no program would read the file rightly."""
    if (suffix := Path(path).suffix.lower()) not in suffixes:
        raise InputError(f"{path}: cannot be saved as {suffix or 'that'}; end the name with {' or '.join(suffixes)}")
    return suffix


def pose_text(T: np.ndarray) -> str:
    """Four rows of four numbers, with every digit that a double holds."""
    return "".join(" ".join(map(repr, row)) + "\n" for row in np.asarray(T, float).tolist())


def write_pose(T: np.ndarray, path: str | Path) -> None:
    check_suffix(path, ".txt")
    write_file(path, pose_text(T))


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet will show, not run."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) or text.lstrip().startswith(FORMULA_STARTS) else text


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Strings are quoted and kept from being read as formulas; None is an empty cell."""
    check_suffix(path, ".csv")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(spreadsheet_text, header))
    # The quotes keep a label whole in a spreadsheet that splits at semicolons.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    write_file(path, text.getvalue())


def write_matches(found: Alignment, src: Scene, ref: Scene, path: str | Path) -> None:
    rows = [
        (match.src_id, match.ref_id, match.confidence, src.labels.get(match.src_id), ref.labels.get(match.ref_id))
        for match in found.matches
    ]
    write_csv(path, ("src_id", "ref_id", "confidence", "src_label", "ref_label"), rows)


def write_ply(scene: Scene, path: str | Path, sources: np.ndarray | None = None) -> None:
    """A binary PLY in double precision, coloured by object. A map without points gives a vertex per object.

    `sources` numbers the scan that each vertex came from.
    """
    check_suffix(path, ".ply")
    points, nodes = scene.vertices, scene.vertex_nodes
    ids_fit = all(0 < node <= LARGEST_PLY_ID for node in scene.ids)
    numbers = scene.ids if ids_fit else range(1, len(scene.ids) + 1)
    types = {**dict.fromkeys("xyz", "double"), **dict.fromkeys(COLOURS, "uchar"), "objectId": "int"}
    if sources is not None:
        types["source"] = "int"
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(
            f"{OBJECT_COMMENT} {json.dumps([number, node, scene.labels.get(node, '')[at : at + COMMENT_CHARACTERS]])}"
            for number, node in zip(numbers, scene.ids, strict=True)
            for at in range(0, len(scene.labels.get(node) or " "), COMMENT_CHARACTERS)
        ),
        f"element vertex {len(points)}",
        *(f"property {kind} {name}" for name, kind in types.items()),
        "end_header\n",
    ]
    palette = np.random.default_rng(0).integers(40, 256, (3, len(scene.ids) + 1), np.uint8)
    palette[:, -1] = UNLABELLED_GREY
    by_node = {"objectId": np.array([*numbers, 0]), **dict(zip(COLOURS, palette, strict=True))}
    by_row = dict(zip("xyz", points.T, strict=True)) | ({} if sources is None else {"source": np.asarray(sources)})
    with writing(path) as file:
        file.write("\n".join(header).encode())
        for start in range(0, len(points), WRITE_BLOCK_ROWS):
            block = slice(start, start + WRITE_BLOCK_ROWS)
            rows = np.empty(len(nodes[block]), [(name, f"<{TYPES[kind]}") for name, kind in types.items()])
            for name in types:
                rows[name] = by_row[name][block] if name in by_row else by_node[name][nodes[block]]
            file.write(rows.tobytes())


def write_merged(src: Scene, ref: Scene, found: Alignment, path: str | Path) -> None:
    """Both maps in the reference's frame, with `source` 0 for the reference and 1 for the source.

    A matched object takes the reference's id; the others get ids that the reference does not use.
    """
    if found.T_ref_from_src is None:
        raise InputError(f"{path}: there is no pose to merge by ({found.reason})")
    partners = {match.src_id: match.ref_id for match in found.matches}
    unmatched = [node for node in src.ids if node not in partners]
    start = 1 + max((node for node in ref.ids if 0 < node < LARGEST_PLY_ID), default=0)
    fresh = list(islice((node for node in count(start) if node not in ref.index), len(unmatched)))
    merged_ids = partners | dict(zip(unmatched, fresh, strict=True))
    ids = (*ref.ids, *fresh)
    position = {node: index for index, node in enumerate(ids)}
    merged_nodes = np.array([*(position[merged_ids[node]] for node in src.ids), -1], np.int32)
    unmatched_rows = [src.index[node] for node in unmatched]
    # Between two maps without points a matched object is one vertex, so that the file reads back as such a map.
    rows = slice(None) if src.has_points or ref.has_points else unmatched_rows
    src_points = moved(found.T_ref_from_src, src.vertices[rows])
    merged = Scene(
        ids=ids,
        centres=np.vstack([ref.centres, moved(found.T_ref_from_src, src.centres[unmatched_rows])]),
        points=np.vstack([ref.vertices, src_points]),
        point_nodes=np.concatenate([ref.vertex_nodes, merged_nodes[src.vertex_nodes[rows]]]),
        labels={merged_ids[node]: label for node, label in src.labels.items()} | dict(ref.labels),
        relations=(),
        attributes={},
    )
    write_ply(merged, path, np.repeat(np.array([0, 1], np.uint8), [len(ref.vertices), len(src_points)]))
