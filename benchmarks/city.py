"""Time `sgalign align --json` as a whole process on two large generated maps of landmarks, with its peak memory.

python benchmarks/city.py 20000 200000
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scale import measured

from sgalign import align, load
from sgalign.geometry.rigid import moved, random_pose, rmse_m
from sgalign.synthetic.sites import SITE_KINDS, Design, make_site

FOUND, OVERLAP, NOISE_M = 0.8, 0.25, 0.1


def time_pair(count: int, kind: str, folder: Path) -> None:
    rng, seen = np.random.default_rng(0), round(count / FOUND)
    site = make_site(Design(kind, 1, round(seen * (2 - OVERLAP)), 4.0, 0.08, 0.0, relief=0.2), rng)
    by_x, T, files = np.argsort(site.centres[:, 0]), random_pose(rng), (folder / "src.csv", folder / "ref.csv")
    for path, rows, pose in zip(files, (by_x[:seen], by_x[-seen:]), (np.eye(4), T), strict=True):
        rows = rng.choice(rows, count, replace=False)
        centres = moved(pose, site.centres[rows] + rng.normal(0, NOISE_M, (count, 3)))
        np.savetxt(path, np.column_stack([rows, centres]), "%d,%.3f,%.3f,%.3f", header="id,x,y,z", comments="")

    src, ref = map(load, files)
    found = align(src, ref)
    print(f"two synthetic maps of {count:,} objects ({kind}): {measured('align', *files, '--json')}")
    if found.T_ref_from_src is None:
        print(f"  no pose: {found.reason}")
        return
    right, shared = sum(m.src_id == m.ref_id for m in found.matches), len(set(src.ids) & set(ref.ids))
    print(f"  {rmse_m(found.T_ref_from_src, T, src.centres):.3f} m off")
    print(f"  {shared:,} shared objects, {len(found.matches):,} matches, {right:,} right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("counts", type=int, nargs="+", help="objects in each map")
    parser.add_argument("--kind", choices=list(SITE_KINDS), default="wood")
    options = parser.parse_args()
    for count in options.counts:
        with TemporaryDirectory() as folder:
            time_pair(count, options.kind, Path(folder))


if __name__ == "__main__":
    main()
