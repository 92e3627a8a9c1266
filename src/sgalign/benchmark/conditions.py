"""The names of the conditions."""

from collections.abc import Iterable

from sgalign.errors import InputError

SUBSCANS = "subscans"
PREDICTED = "predicted"
OWN_SCAN = "subscan-scan"
RESCAN_PART_TO_WHOLE = "rescan-subscan-scan"
RESCAN_PART_TO_PART = "rescan-subscans"
RESCAN = "rescan"
OBJECTS = "objects"
SAME_ROOM = "apart-same-room"
OTHER_ROOM = "apart-other-room"
MOSAIC = "mosaic"
CHANGES = "changes"
OBJECT_CHANGES = "object-changes"
FRAME = "frame-scan"
LOW_OVERLAP = "low-overlap"
LISTED, LISTED_APART = FROM_LISTS = ("listed", "apart-listed")
USUAL_FRAGMENTS, LOW_FRAGMENTS = FRAGMENTS = ("3dmatch", "3dlomatch")
SENSOR_NOISES_M = {"sensor-2cm": 0.02, "sensor-4cm": 0.04, "sensor-8cm": 0.08}
MISLABELLED_SHARES = {"mislabelled-50": 0.5, "mislabelled-75": 0.75, "mislabelled-100": 1.0}
TOP_K = {"top-1": 1, "top-2": 2, "top-3": 3}

NOISES = {
    "relations-removed": "(i) relations removed",
    "objects-removed": "(ii) objects removed",
    "both-removed": "(iii) relations and objects removed",
    "objects-mislabelled": "(iv) objects mislabelled",
    "both-mislabelled": "(v) objects and relations mislabelled",
    "split": "split segments",
    "merged": "merged segments",
}
CHANGED = {
    OWN_SCAN: "(i) sub-scan, its own scan",
    RESCAN_PART_TO_WHOLE: "(ii) rescan's sub-scan, reference scan",
    RESCAN_PART_TO_PART: "(iii) rescan's sub-scan, reference's sub-scan",
    RESCAN: "whole rescan, reference scan",
}
HARD = {FRAME: "a single frame, its own scan", LOW_OVERLAP: "overlap under 10%"}
SWEEP = {
    **{name: f"sensor noise of {100 * noise_m:g} cm" for name, noise_m in SENSOR_NOISES_M.items()},
    **{name: f"{share:.0%} of objects mislabelled" for name, share in MISLABELLED_SHARES.items()},
}
APART = (SAME_ROOM, OTHER_ROOM, LISTED_APART)
ACROSS_SCANS = (RESCAN_PART_TO_WHOLE, RESCAN_PART_TO_PART, RESCAN, OBJECTS)
TITLES = {
    SUBSCANS: "sub-scan pairs",
    LISTED: "listed pairs",
    USUAL_FRAGMENTS: "3DMatch",
    LOW_FRAGMENTS: "3DLoMatch",
    **{name: f"registered from the top {k}" for name, k in TOP_K.items()},
    **NOISES,
    PREDICTED: "predicted graphs",
    **HARD,
    **SWEEP,
    **CHANGED,
    OBJECTS: "object maps: rescan, reference",
    SAME_ROOM: "no overlap, same room",
    OTHER_ROOM: "no overlap, other room",
    LISTED_APART: "no overlap, as listed",
    MOSAIC: "mosaics",
    CHANGES: "changes, from clouds",
    OBJECT_CHANGES: "changes, from object maps",
}
GROUPS = {
    "all": tuple(name for name in TITLES if name not in (*FROM_LISTS, *FRAGMENTS)),
    "noise": tuple(NOISES),
    "noise-sweep": tuple(SWEEP),
    "changed": tuple(CHANGED),
    "overlap-check": (SAME_ROOM, OTHER_ROOM),
    "top-k": tuple(TOP_K),
}
# These have no cases of their own: they score something more on the pairs of another condition.
RIDES_ON = {**dict.fromkeys(TOP_K, SUBSCANS), CHANGES: RESCAN, OBJECT_CHANGES: OBJECTS}
_NEEDS = {**RIDES_ON, SAME_ROOM: SUBSCANS, OTHER_ROOM: SUBSCANS, LISTED_APART: LISTED}


def split_names(names: str | Iterable[str]) -> list[str]:
    words = names if isinstance(names, str) else ",".join(names)
    return words.lower().replace(",", " ").split()


def expand(names: str | Iterable[str], with_needs: bool = True) -> tuple[str, ...]:
    """Conditions and groups of them, as a list or with commas between, as conditions in the standard order."""
    chosen: set[str] = set()
    for name in split_names(names):
        if name not in GROUPS and name not in TITLES:
            raise InputError(f"there is no condition {name!r}; choose from {', '.join([*GROUPS, *TITLES])}")
        chosen.update(GROUPS.get(name, (name,)))
    if not chosen:
        raise InputError("no condition is named; give at least one, or all")
    if with_needs:
        chosen |= {_NEEDS[name] for name in chosen if name in _NEEDS}
    return tuple(name for name in TITLES if name in chosen)
