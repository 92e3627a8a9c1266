"""Rigid transforms, voxels, sampling and the compiled kernels under them."""
