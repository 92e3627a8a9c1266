"""The lengths at which scenes are compared, for the jobs that are built on alignment."""

from sgalign.aligner.clouds.resolution import voxel_m_for
from sgalign.aligner.objects.resolution import centre_noise_m_for

__all__ = ["centre_noise_m_for", "voxel_m_for"]
