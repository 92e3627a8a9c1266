"""Whatever is done to a file, loading gives a sound scene or one line that names the file."""

import os
import re
import warnings

import map_files
import numpy as np
import pytest

from sgalign import InputError, load

ROUNDS = int(os.environ.get("SGALIGN_FUZZ_ROUNDS", 60))
TOKENS = [
    b"-1",
    b"0",
    b"1e999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"9" * 30,
    b"4294967295",
    b"1.5",
    b"\n",
    b" ",
    b"",
]
CASES = [(writer, map_files.blobs) for writer in map_files.CLOUD_WRITERS]
CASES += [(writer, map_files.object_list) for writer in map_files.OBJECT_WRITERS]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0].__name__}-{case[1].__name__}")
def sample(request, tmp_path):
    writer, make = request.param
    pytest.importorskip(map_files.EXTRA_MODULES.get(writer, "numpy"))
    return writer(make(), tmp_path)


def damaged(content, rng):
    """Headers are short and decide the most, so half of the damage goes to the first bytes."""
    at = int(rng.integers(min(len(content), 700) if rng.random() < 0.5 else len(content)))
    match rng.integers(6):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + rng.bytes(1) + content[at + 1 :]
        case 2:
            return content[:at] + bytes([rng.choice([0, 127, 255])]) * 4 + content[at + 4 :]
        case 3:
            return content[:at] + content[at + rng.integers(1, 40) :]
        case 4:
            return content[:at] + content[max(0, at - rng.integers(1, 40)) :]
    return content[:at] + re.sub(rb"[\w.-]+", TOKENS[rng.integers(len(TOKENS))], content[at:], count=1)


def test_random_damage_gives_a_scene_or_one_line(sample, tmp_path):
    rng = np.random.default_rng(0)
    originals = {path: path.read_bytes() for path in sorted(tmp_path.rglob("*")) if path.is_file()}
    refusals = 0
    for _ in range(ROUNDS):
        victim = list(originals)[rng.integers(len(originals))]
        victim.write_bytes(damaged(originals[victim], rng))
        try:
            with warnings.catch_warnings(action="error"):
                scene = load(sample)
        except InputError as error:
            refusals += 1
            assert str(error).startswith(str(tmp_path)) and len(str(error).splitlines()) == 1
        else:
            assert np.isfinite(scene.points).all() and np.isfinite(scene.centres).all()
            assert len(scene.centres) == len(set(scene.ids)) > scene.point_nodes.max(initial=-1)
        victim.write_bytes(originals[victim])
    assert refusals > 0


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_a_cut_off_file_is_refused_by_name(sample, share):
    victim = max(sample.iterdir(), key=lambda path: path.stat().st_size) if sample.is_dir() else sample
    content = victim.read_bytes()
    content = content[: int(share * len(content))]
    if victim.suffix == ".csv":  # a table does not say how long it is: only a cut inside a row can show
        content = content[: content.rfind(b"\n", 0, -3) + 3]
    victim.write_bytes(content)
    with pytest.raises(InputError, match=re.escape(victim.name)):
        load(sample)
