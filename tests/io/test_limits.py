"""Input past a limit, or only claiming to be, is refused before memory is spent on it."""

import io
import os
import struct
import tracemalloc
import zipfile

import map_files
import numpy as np
import pytest
from map_files import blobs, object_list

from sgalign import InputError, load
from sgalign.io.files import MAX_FILE_BYTES, MAX_JSON_BYTES
from sgalign.io.formats import tables
from sgalign.scene import MAX_POINTS

CLAIMS = [(MAX_POINTS + 1, "past the limit"), (10**15, "past the limit"), (MAX_POINTS, "cut off|damaged")]
LITTLE_MEMORY_BYTES = 40e6


def refused_cheaply(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < LITTLE_MEMORY_BYTES
    finally:
        tracemalloc.stop()


def npy_header(rows):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (rows, 3)})
    return file.getvalue()


@pytest.mark.parametrize(("count", "cause"), CLAIMS)
@pytest.mark.parametrize("name", ["ascii_ply", "binary_ply", "pcd", "ascii_pcd", "packed_pcd"])
def test_a_text_header_that_lies(name, count, cause, tmp_path):
    writer = getattr(map_files, name)
    pytest.importorskip(map_files.EXTRA_MODULES.get(writer, "numpy"))
    path = writer(blobs(), tmp_path)
    path.write_bytes(path.read_bytes().replace(b" 240\n", b" %d\n" % count, 2))
    refused_cheaply(path, cause)


@pytest.mark.parametrize(("count", "cause"), CLAIMS)
@pytest.mark.parametrize("name", ["las", "laz", "old_laz"])
def test_a_las_header_that_lies(name, count, cause, tmp_path):
    pytest.importorskip("laspy")
    path = getattr(map_files, name)(blobs(), tmp_path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<Q", content, 247, count)
    path.write_bytes(content)
    refused_cheaply(path, cause)


@pytest.mark.parametrize(("count", "cause"), CLAIMS)
def test_a_numpy_header_that_lies(count, cause, tmp_path):
    (tmp_path / "a.npy").write_bytes(npy_header(count) + bytes(240))
    refused_cheaply(tmp_path / "a.npy", cause)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "points.npy")
    refused_cheaply(tmp_path / "a.npz", cause)


def test_a_zip_bomb(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("points.npy", "w") as member,
    ):
        member.write(npy_header(5_000_000))
        member.writelines([bytes(2_400_000)] * 50)
    refused_cheaply(tmp_path / "a.npz", "as no real map does")


@pytest.mark.parametrize(("name", "limit"), [("a.ply", MAX_FILE_BYTES), ("a.json", MAX_JSON_BYTES)])
def test_a_file_past_the_size_limit(name, limit, tmp_path):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(limit + 1)
    refused_cheaply(tmp_path / name, "bytes is past the limit")


def test_a_table_without_line_ends_or_with_too_many_rows(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_bytes(b"1," * 10**6)
    refused_cheaply(tmp_path / "a.csv", "not a table")
    monkeypatch.setattr(tables, "MAX_POINTS", 1000)
    (tmp_path / "a.xyz").write_bytes(b"1 2 3\n" * 2000)
    refused_cheaply(tmp_path / "a.xyz", "past the limit")


@pytest.mark.parametrize("writer", [map_files.object_table, map_files.conceptgraphs, map_files.own])
def test_the_limit_on_objects_is_exact(writer, tmp_path, monkeypatch):
    path = writer(object_list(50), tmp_path)

    def load_within(limit):
        for module in ("scene", "io.formats.tables", "io.formats.native"):
            monkeypatch.setattr(f"sgalign.{module}.MAX_OBJECTS", limit)
        return load(path)

    assert len(load_within(50).ids) == 50
    with pytest.raises(InputError, match="limit of 49"):
        load_within(49)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "a.ply")
    refused_cheaply(tmp_path / "a.ply", "not a regular file")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_pickle_is_never_run(name, tmp_path):
    (np.save if name == "a.npy" else np.savez)(tmp_path / name, np.array([Trap(tmp_path / "sprung")]))
    refused_cheaply(tmp_path / name, "pickled")
    assert not (tmp_path / "sprung").exists()
