"""The real camera poses of a 3RScan scan, from `sequence.zip` or `sequence/`."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sgalign.errors import InputError
from sgalign.io.files import reading
from sgalign.synthetic import Intrinsics

INFO = "_info.txt"
POSE_SUFFIX = ".pose.txt"
MAX_TEXT_BYTES = 65_536  # these files hold a few hundred bytes


@dataclass(frozen=True)
class Track:
    poses: np.ndarray
    """(frames, 4, 4) T_scan_from_camera, in the order of capture."""
    camera: Intrinsics


def read_track(scan_folder: Path) -> Track | None:
    """None for a scan that was downloaded without its poses."""
    for path in (scan_folder / "sequence.zip", scan_folder / "sequence"):  # the folder may be half unpacked
        with reading(path):
            texts = _texts(path)
            frames = sorted(name for name in texts if name != INFO)
            if not frames:
                continue
            if INFO not in texts:
                raise InputError(f"has poses but no {INFO}; download the sequence again")
            poses = np.array([_matrix(texts[name], name) for name in frames])
            return Track(poses[np.isfinite(poses).all(axis=(1, 2))], _colour_camera(texts[INFO]))
    return None


def _texts(path: Path) -> dict[str, str]:
    """The pose files and the info file, by name. The images are never read."""
    if path.is_dir():
        return {file.name: file.read_text("utf-8-sig") for file in path.iterdir() if _is_wanted(file.name)}
    if not path.is_file():
        return {}
    with zipfile.ZipFile(path) as archive:
        members = {Path(member).name: member for member in archive.namelist()}
        return {name: _member_text(archive, member) for name, member in members.items() if _is_wanted(name)}


def _member_text(archive: zipfile.ZipFile, member: str) -> str:
    with archive.open(member) as file:
        return file.read(MAX_TEXT_BYTES).decode("utf-8-sig")


def _is_wanted(name: str) -> bool:
    return name == INFO or (name.startswith("frame-") and name.endswith(POSE_SUFFIX))


def _matrix(text: str, place: str) -> np.ndarray:
    try:
        return np.array(text.split(), float).reshape(4, 4)
    except ValueError as error:
        raise InputError(f"{place} must hold a 4x4 matrix; download the sequence again") from error


def _colour_camera(info: str) -> Intrinsics:
    fields = {key.strip(): value for key, _, value in (line.partition("=") for line in info.splitlines())}
    try:
        K = _matrix(fields["m_calibrationColorIntrinsic"], "the colour calibration")
        return Intrinsics(int(fields["m_colorWidth"]), int(fields["m_colorHeight"]), K[0, 0], K[1, 1], K[0, 2], K[1, 2])
    except KeyError as error:
        raise InputError(f"{INFO} lacks {error}; download the sequence again") from error
