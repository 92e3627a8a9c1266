import pytest

from sgalign.learned.config import Architecture, Recipe
from sgalign.synthetic import make_pair, make_room

FEW_POINTS = 32


def small_pair(seed, room=None):
    return make_pair(seed, scene=make_room(seed if room is None else room, points_per_m2=100))


@pytest.fixture(scope="session")
def pairs():
    """Twelve training pairs from six generated rooms."""
    pytest.importorskip("torch")
    pytest.importorskip("safetensors")
    from sgalign.learned.dataset import TrainingPair

    made = {seed: small_pair(seed, seed % 6) for seed in range(12)}
    return [TrainingPair(p.src, p.ref, list(p.matches.items()), f"room {seed % 6}") for seed, p in made.items()]


@pytest.fixture(scope="session")
def unseen():
    """Pairs of rooms that no test trains on."""
    return [small_pair(seed) for seed in range(100, 106)]


@pytest.fixture(scope="session")
def trained(pairs, tmp_path_factory):
    """The folder of a small model, trained once for each architecture asked for."""
    from sgalign.learned.training import train

    folders = {}

    def folder(*design, **options):
        architecture = Architecture.named(*design, points=FEW_POINTS, **options)
        if architecture not in folders:
            folders[architecture] = tmp_path_factory.mktemp("model")
            train(pairs, folders[architecture], architecture, Recipe(epochs=2), "cpu")
        return folders[architecture]

    return folder
