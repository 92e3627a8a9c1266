"""Whether two scenes can be compared at all, and on their points or on their objects."""

from sgalign.matching.affinity import Affinity
from sgalign.matching.clouds.pairing import CloudPairing
from sgalign.matching.clouds.prepared import cloud_of, frame_of, voxel_for
from sgalign.matching.objects.pairing import ObjectPairing
from sgalign.matching.objects.prepared import layout_of
from sgalign.matching.pairing import Pairing
from sgalign.scene import Scene
from sgalign.settings import Settings

MIN_OBJECTS = 3
MIN_SURFELS = 100
MAX_COARSENING = 16  # a cloud that needs voxels this many times the usual size is not in metres
UNITS_RATIO = 30  # sizes that differ by this much point to centimetres or millimetres
SIDES = ("source", "reference")


def pair_up(src: Scene, ref: Scene, affinity: Affinity, settings: Settings) -> Pairing | str:
    """The way to compare the scenes, or the reason why there is none."""
    obstacle = None
    if src.has_points and ref.has_points:
        voxel_m = max(voxel_for(scene, settings.voxel_m) for scene in (src, ref))
        if problem := _cloud_units_problem(src, ref, settings.voxel_m):
            return problem
        clouds = [cloud_of(scene, voxel_m) for scene in (src, ref)]
        small = [side for side, cloud in zip(SIDES, clouds, strict=True) if len(cloud.salience) < MIN_SURFELS]
        if not small:
            return CloudPairing(*clouds, affinity)
        obstacle = f"the {small[0]} is too small or too sparse to show surfaces in {voxel_m:g} m voxels; check that its units are metres, or set voxel_m"
    for side, scene in zip(SIDES, (src, ref), strict=True):
        if len(scene.ids) < MIN_OBJECTS:
            return (
                obstacle
                or f"the {side} has fewer than {MIN_OBJECTS} objects, and without points on both sides a pose needs that many"
            )
    layouts = layout_of(src), layout_of(ref)
    problem = _units_problem([layout.spacing_m for layout in layouts], "spacing of objects")
    return problem or ObjectPairing(*layouts, affinity, settings.centre_noise_m)


def _cloud_units_problem(src: Scene, ref: Scene, voxel_m: float) -> str | None:
    voxels = [voxel_for(scene, voxel_m) for scene in (src, ref)]
    spans = [float((frame.high - frame.low).max()) for frame in map(frame_of, (src, ref))]
    # A room against a city differs as much in size, but then the larger cloud is as dense as the smaller.
    if max(voxels) >= 4 * min(voxels) and (problem := _units_problem(spans, "size")):
        return problem
    if max(voxels) > MAX_COARSENING * voxel_m:
        side = voxels.index(max(voxels))
        return f"the {SIDES[side]} spans {spans[side]:,.0f} with its points far apart, so its units are probably not metres; scale it, or set voxel_m"
    return None


def _units_problem(lengths: list[float], what: str) -> str | None:
    if not 0 < min(lengths) * UNITS_RATIO < max(lengths):
        return None
    larger, ratio = lengths.index(max(lengths)), max(lengths) / min(lengths)
    guess = "millimetres" if ratio > 300 else "centimetres"
    return f"the units differ: the {SIDES[larger]}'s {what} is {ratio:,.0f} times the {SIDES[1 - larger]}'s, as if in {guess}; give both in metres"
