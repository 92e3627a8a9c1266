"""Whether two scenes can be compared at all, and on their points or on their objects."""

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.clouds.pairing import CloudPairing
from sgalign.aligner.clouds.prepared import cloud_of, frame_of, voxel_for
from sgalign.aligner.objects.pairing import ObjectPairing
from sgalign.aligner.objects.prepared import layout_of
from sgalign.aligner.pairing import Pairing
from sgalign.aligner.resolution import centre_noise_m_for, voxel_m_for
from sgalign.scene import Scene
from sgalign.settings import Settings

MIN_OBJECTS = 3
MIN_SURFELS = 150  # about a square metre
MAX_COARSENING = 16  # a cloud that needs voxels this many times the usual size is not in metres
UNITS_RATIO = 25  # sizes that differ by this much point to inches, centimetres or millimetres
MILLIMETRES_RATIO = 300
SIDES = ("source", "reference")


def pair_up(src: Scene, ref: Scene, affinity: Affinity, settings: Settings) -> Pairing | str:
    """The way to compare the scenes, or the reason why there is none."""
    if not (src.has_points and ref.has_points):
        return _pair_objects(src, ref, affinity, settings)
    clouds = _pair_clouds(src, ref, affinity, settings)
    if isinstance(clouds, str) and min(len(src.ids), len(ref.ids)) >= MIN_OBJECTS:
        return _pair_objects(src, ref, affinity, settings)  # a few points on each object still give its centre
    return clouds


def _pair_clouds(src: Scene, ref: Scene, affinity: Affinity, settings: Settings) -> Pairing | str:
    voxels = [voxel_for(scene, voxel_m_for((src, ref), settings)) for scene in (src, ref)]
    spans = [float((frame.high - frame.low).max()) for frame in map(frame_of, (src, ref))]
    # A room and a city differ as much in size, but then the larger cloud is as dense as the smaller.
    if max(voxels) > 2 * min(voxels) and (problem := _units_problem(spans, "size")):
        return problem
    if max(voxels) > MAX_COARSENING * voxel_m_for((src, ref), settings):
        sparser = voxels.index(max(voxels))
        return (
            f"the points of the {SIDES[sparser]}, which spans {spans[sparser]:,.0f}, lie far apart for voxels of "
            f"{voxel_m_for((src, ref), settings):g} m: state its units if they are not metres, or else raise voxel_m"
        )
    clouds = cloud_of(src, max(voxels)), cloud_of(ref, max(voxels))
    for side, cloud in zip(SIDES, clouds, strict=True):
        if len(cloud.salience) < MIN_SURFELS:
            return (
                f"the {side} is too small or too sparse to show surfaces in {cloud.voxel_m:g} m voxels; "
                "check that the units are metres, or set voxel_m"
            )
    return CloudPairing(*clouds, affinity)


def _pair_objects(src: Scene, ref: Scene, affinity: Affinity, settings: Settings) -> Pairing | str:
    for side, scene in zip(SIDES, (src, ref), strict=True):
        if len(scene.ids) < MIN_OBJECTS:
            return f"the {side} has fewer than {MIN_OBJECTS} objects, which a pose needs unless both scenes have points"
    layouts = layout_of(src), layout_of(ref)
    problem = _units_problem([layout.spacing_m for layout in layouts], "spacing of objects")
    return problem or ObjectPairing(*layouts, affinity, centre_noise_m_for((src, ref), settings))


def _units_problem(lengths: list[float], what: str) -> str | None:
    if not 0 < min(lengths) * UNITS_RATIO < max(lengths):
        return None
    larger, ratio = lengths.index(max(lengths)), max(lengths) / min(lengths)
    guess = "millimetres" if ratio > MILLIMETRES_RATIO else "centimetres"
    return (
        f"the units seem to differ: the {SIDES[larger]}'s {what} is {ratio:,.0f} times the {SIDES[1 - larger]}'s, "
        f"as if it were in {guess}; scale it, or state its units when you load it"
    )
