import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from sgalign.geometry.rigid import adjoint, angle_deg, fit_pose, inverse, moved, random_pose, skew

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def exp(twist):
    return expm(np.block([[skew(twist[:3]), twist[3:, None]], [np.zeros((1, 4))]]))


@given(rngs)
def test_a_pose_is_rigid_and_its_inverse_undoes_it(rng):
    T = random_pose(rng)
    np.testing.assert_allclose(T @ inverse(T), np.eye(4), atol=1e-12)
    assert np.isclose(angle_deg(T), np.degrees(Rotation.from_matrix(T[:3, :3]).magnitude()))


@given(rngs, st.sampled_from([0.0, 1.0]))
def test_fit_recovers_a_pose_also_from_flat_points(rng, thickness):
    T, points = random_pose(rng), rng.normal(size=(5, 3)) * [1, 1, thickness]
    np.testing.assert_allclose(fit_pose(points, moved(T, points)), T, atol=1e-9)


@given(rngs)
def test_the_adjoint_carries_a_twist_across_a_pose(rng):
    T, twist = random_pose(rng), rng.normal(size=6)
    np.testing.assert_allclose(T @ exp(twist), exp(adjoint(T) @ twist) @ T, atol=1e-9)
