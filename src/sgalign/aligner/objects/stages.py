"""The aligner's stages for two object maps."""

from sgalign.aligner.objects import levels, propose
from sgalign.aligner.objects.counterparts import measure_nodes
from sgalign.aligner.objects.measure import measure
from sgalign.aligner.stages import Stages

OBJECTS = Stages(
    name="object",
    grain_m=levels.grain_m,
    src_is_larger=levels.src_is_larger,
    obstacle=levels.obstacle,
    prepare=levels.prepare,
    next_level=levels.coarser,
    propose=propose.propose,
    repeats=lambda level: level.ref_repeats.poses,
    refine=propose.refine,
    merits=propose.merits,
    measure=measure,
    finish=levels.finish,
    measure_nodes=measure_nodes,
    one_to_one=True,
    tolerance=3.0,
)
