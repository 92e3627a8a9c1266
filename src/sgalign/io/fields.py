"""From named per-point fields to a Scene: which field holds the objects, and which their classes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sgalign.errors import InputError
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import MAX_COORDINATE_M, Scene

Fields = Mapping[str, np.ndarray]

NO_FIELD = "none"
# Names as `plain_name` folds them, likeliest first.
INSTANCE_NAMES = (
    *("objectid", "instanceid", "instance", "instanceids", "instances", "instancelabel", "instancelabels"),
    *("objectids", "objid", "instid", "inst", "treeid", "clusterid", "cluster"),
)
CLASS_NAMES = (
    *("globalid", "classname", "class", "classes", "classid", "semanticlabel", "semanticlabels", "semantic"),
    *("semantics", "semanticid", "semanticclass", "category", "categoryid", "nyu40", "classification"),
)
# Tools disagree on these: `label` is the segment in PCL and SceneGraphFusion, and the class in ScanNet.
DOUBTFUL_NAMES = ("label", "labels", "labelid")
# These are the objects, unless the file has a better field or they only number the points.
GROUP_NAMES = ("segment", "segmentid", "object", "id", "ids")
LABEL_NAMES = ("label", "labels", *CLASS_NAMES, "type", "species", "tag", "objecttag", "name", "object")
FIELD_NAMES = (*INSTANCE_NAMES, *CLASS_NAMES, *DOUBTFUL_NAMES, *GROUP_NAMES)
MOST_SPREAD_WITHIN_OBJECTS = 0.9  # of the cloud's variance: values scattered at random, like intensities, keep it all
SPREAD_SAMPLE = 100_000  # points enough to tell
EXACT_SINGLE = 2**24  # a float32 skips whole numbers above this
EXACT_DOUBLE = 2**53


def plain_name(name: str) -> str:
    """A field's name less case, punctuation and the prefix that CloudCompare adds."""
    return re.sub(r"[\W_]+", "", name.casefold()).removeprefix("scalar")


def named(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Those of a file's `names` that are `wanted`, in the order of `wanted`."""
    folded = [(plain_name(name), name) for name in names]
    return [name for want in wanted for plain, name in folded if plain == plain_name(want)]


def chosen(names: Iterable[str], wanted: tuple[str, ...]) -> str | None:
    """The first of the caller's fields that the file has; None once the list reaches "none"."""
    names = list(names)
    for want in wanted:
        if want in names:
            return want
        if found := named(names, [want]):
            return found[0]
        if want.casefold() == NO_FIELD:
            return None
    raise InputError(
        f"has no field {' or '.join(map(repr, wanted))}; name one of {', '.join([*names, NO_FIELD])}, "
        "repeating the option where the files differ"
    )


def coordinates(fields: Fields) -> np.ndarray:
    axes = [named(fields, [axis]) for axis in "xyz"]
    if not all(axes):
        raise InputError(f"has no x, y and z among its fields ({', '.join(fields)}); export the coordinates")
    if any(fields[names[0]].dtype.kind not in "fiu" for names in axes):
        raise InputError("its x, y and z are not numbers; export it again")
    with np.errstate(invalid="ignore"):  # signalling NaNs in damaged files
        return np.stack([fields[names[0]] for names in axes], axis=1)


def cloud(fields: Fields, choices: Choices, format: str, points: np.ndarray | None = None) -> Loaded:
    """The scene in per-point fields. The coordinates are `points`, or else the fields x, y and z."""
    fields = {name: values for name, values in fields.items() if values.ndim == 1}
    points = coordinates(fields) if points is None else points
    instance_field, notes = _instance_field(fields, choices)
    if instance_field is None:
        return Loaded(Scene.from_points(points), format, tuple(notes))
    instances = whole_numbers(fields[instance_field], instance_field)
    if fields[instance_field].dtype.char == "f" and instances.max(initial=0) > EXACT_SINGLE:
        notes.append(f"{instance_field} is single precision, which rounds ids this large; objects may have merged")
    # A file has one mark for unlabelled points. Where that is a negative id, 0 is an object like any other.
    marked_negative = np.isfinite(points[instances < 0]).all(axis=1).any()
    scene = Scene.from_points(points, instances, unlabelled_id=-1 if marked_negative else 0)
    if 0 in scene.index:
        notes.append(f"{instance_field} has another mark for unlabelled points, so 0 is taken as an object")
    usual = (name for name in named(fields, LABEL_NAMES) if name != instance_field and _varies(fields[name]))
    label_field = chosen(fields, choices.label_fields) if choices.label_fields else next(usual, None)
    if label_field is not None:
        classes = fields[label_field]
        if scene.dropped:
            classes = classes[(np.abs(points) < MAX_COORDINATE_M).all(axis=1)]
        scene = replace(scene, labels=_commonest_classes(scene, classes))
    return Loaded(scene, format, tuple(notes))


def nameless_cloud(columns: Fields, choices: Choices, format: str, points: np.ndarray) -> Loaded:
    """A cloud whose further columns are known only by number. A lone one is used if it looks like object ids."""
    if not columns or choices.instance_fields:
        return cloud(columns, choices if columns else Choices(), format, points)
    first, *others = columns
    if not others and _marks_objects(columns[first], points):
        loaded = cloud(columns, Choices(instance_fields=(first,)), format, points)
        note = f"column {first} is taken as the object id; if it holds classes, pass --instance-field {NO_FIELD}"
        return replace(loaded, notes=(note, *loaded.notes))
    note = "only the coordinates are read; if a column holds object ids, pass its number with --instance-field"
    return Loaded(Scene.from_points(points), format, (note,))


def whole_numbers(values: np.ndarray, name: str) -> np.ndarray:
    """Ids as integers, with -1 for the marks that mean none: NaN, the largest float, and -1 in an unsigned type."""
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            values = np.where(np.abs(values) < np.finfo(values.dtype).max, values, -1)
        if (values != np.round(values)).any():
            raise InputError(f"{name} holds fractions, not object ids; name another field with --instance-field")
        if float(np.abs(values).max(initial=0)) > EXACT_DOUBLE:
            raise InputError(f"{name} holds ids too large for floating point to keep apart; store them as integers")
        return values.astype(np.int64)
    if values.dtype.kind not in "iu":
        raise InputError(f"{name} does not hold whole numbers; name another field with --instance-field")
    if values.dtype.kind == "u" and values.itemsize > 1 and values.max(initial=0) == np.iinfo(values.dtype).max:
        unlabelled = values == np.iinfo(values.dtype).max
        if values[~unlabelled].max(initial=0) > np.iinfo(np.int64).max:
            return np.where(unlabelled, 0, values)
        return np.where(unlabelled, -1, values.astype(np.int64))
    return values


def label_text(value: object) -> str:
    """A class as a label: a name as it stands, a number without decimals, and nothing for NaN."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, int | float):
        return str(value).removesuffix(".0") if abs(value) < np.inf else ""
    return str(value).encode(errors="replace").decode()  # half of a surrogate pair could never be written out


def described(scene: Scene, labels: Mapping[int, str], **graph: Any) -> Scene:
    """The scene with labels, and any relations, attributes and features, in place of its own."""
    if not scene.ids:
        return scene
    nodes = Scene.from_objects(list(scene.ids), scene.centres, labels, **graph)
    return replace(scene, **{name: getattr(nodes, name) for name in ("labels", "relations", "attributes", "features")})


def with_viewpoints(scene: Scene, positions: np.ndarray | None) -> Scene:
    return replace(scene, viewpoints=Scene.from_points(scene.vertices[:1], viewpoints=positions).viewpoints)


def _varies(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((values != values[:1]).any())


def _instance_field(fields: Fields, choices: Choices) -> tuple[str | None, list[str]]:
    """The field that holds the objects, and what the user should know about the choice."""
    if choices.instance_fields:
        return chosen(fields, choices.instance_fields), []
    sure = named(fields, INSTANCE_NAMES)
    if varying := [name for name in sure if _varies(fields[name])] or sure[:1]:
        first, *others = varying
        if rivals := [name for name in others if not _same_groups(fields[first], fields[name])]:
            raise InputError(
                f"{' and '.join([first, *rivals])} could each be the object id, and they disagree; "
                f"pass one, as in --instance-field {first}"
            )
        return first, []
    free = {name: values for name, values in fields.items() if name not in named(fields, choices.label_fields)}
    groups, doubtful = (
        [n for n in named(free, names) if _could_group(free[n])] for names in (GROUP_NAMES, DOUBTFUL_NAMES)
    )
    if len(groups) == 1:
        return groups[0], [f"{groups[0]} is taken as the object id; --instance-field names another field"]
    if candidates := groups + doubtful:
        raise InputError(
            f"{' or '.join(candidates)} may hold object ids or classes; if object ids, pass --instance-field "
            f"{candidates[0]}, and otherwise --instance-field {NO_FIELD} to align by shape alone"
        )
    if classes := [name for name in named(fields, CLASS_NAMES) if _varies(fields[name])]:
        advice = "if another field tells them apart, pass it with --instance-field"
        return None, [f"{classes[0]} holds classes, not objects, so the cloud has no objects to match; {advice}"]
    return None, []


def _could_group(values: np.ndarray) -> bool:
    """One value throughout is no grouping, and neither is a serial number per point."""
    return values.dtype.kind in "fiu" and 1 < len(np.unique(values)) < len(values)


def _same_groups(first: np.ndarray, second: np.ndarray) -> bool:
    values, rows, groups = np.unique(first, return_index=True, return_inverse=True)
    return len(np.unique(second)) == len(values) and bool((second[rows][groups] == second).all())


def _commonest_classes(scene: Scene, classes: np.ndarray) -> dict[int, str]:
    """Each object's label: the class that most of its points have."""
    labelled = scene.point_nodes >= 0
    distinct = np.unique(classes)
    codes = scene.point_nodes[labelled] * np.int64(len(distinct)) + np.searchsorted(distinct, classes[labelled])
    pairs, counts = np.unique(codes, return_counts=True)
    nodes, kinds = np.divmod(pairs[np.argsort(counts, kind="stable")], len(distinct))
    commonest = dict(zip(nodes.tolist(), distinct[kinds].tolist(), strict=True))  # the last, largest count stays
    labels = {scene.ids[node]: label_text(commonest[node]) for node in sorted(commonest)}
    return {node: label for node, label in labels.items() if label}


def _marks_objects(values: np.ndarray, points: np.ndarray) -> bool:
    """Whether a nameless column is whole numbers that each keep to one part of the cloud."""
    step = 1 + len(values) // SPREAD_SAMPLE
    try:
        numbers = np.unique(whole_numbers(values[::step], "the column"), return_inverse=True)[1]
        groups = Scene.from_points(points[::step], numbers + 1)
    except InputError:
        return False
    count = len(groups.points)
    if 2 * len(groups.ids) > count:
        return False
    within = ((groups.points - groups.centres[groups.point_nodes]) ** 2).sum() / (count - len(groups.ids))
    return bool(within < MOST_SPREAD_WITHIN_OBJECTS * groups.points.var(axis=0).sum())
