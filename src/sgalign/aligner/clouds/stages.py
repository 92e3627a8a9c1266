"""The aligner's stages for two clouds."""

from sgalign.aligner.clouds import levels, propose
from sgalign.aligner.clouds.contacts import measure_nodes
from sgalign.aligner.clouds.measure import measure
from sgalign.aligner.clouds.repeats import repeats_of
from sgalign.aligner.clouds.resolution import natural_voxel_m
from sgalign.aligner.stages import Stages

CLOUDS = Stages(
    name="cloud",
    grain_m=natural_voxel_m,
    src_is_larger=levels.src_is_larger,
    obstacle=levels.obstacle,
    prepare=levels.prepare,
    next_level=levels.finer,
    propose=propose.propose,
    repeats=lambda level: repeats_of(level.ref).poses,
    refine=propose.refine,
    merits=propose.merits,
    measure=measure,
    finish=levels.finish,
    measure_nodes=measure_nodes,
    one_to_one=False,
    tolerance=2.0,
)
