"""Measures the alignment page: the time to write it, its size, and how soon Chromium has drawn it without a GPU.

    python benchmarks/pages.py [--points 200000] [--objects 5000 200000]

Needs Playwright, and chromium on PATH. The scenes are synthetic.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from sgalign import Alignment, Match, Scene
from sgalign.geometry.rigid import random_pose
from sgalign.report import alignment_page
from sgalign.synthetic import make_room

REPEATS = 5
WINDOW = {"width": 1600, "height": 900}
FRAME_MS = """() => {
    const { drawing } = viewer.panes[0], frames = 20, start = performance.now();
    for (let i = 0; i < frames; i++) { drawing.camera.turn(5, 0); drawing.place(); drawing.paint(null); }
    return (performance.now() - start) / frames;
}"""


def scenes(points: int, object_counts: list[int]) -> Iterator[tuple[str, Scene]]:
    """One side of each pair."""
    rng = np.random.default_rng(0)
    room = make_room(0)
    rows = rng.integers(len(room.points), size=points // 2)
    cloud = room.points[rows] + rng.normal(0, 0.01, (len(rows), 3))
    yield f"{points:,} points in all", Scene.from_points(cloud, room.instance_ids[rows], room.labels)
    for count in object_counts:
        centres = rng.uniform(0, [4 * count**0.5, 3 * count**0.5, 3], (count, 3))
        yield (
            f"{count:,} objects a side",
            Scene.from_objects(range(count), centres, dict.fromkeys(range(count), "tree")),
        )


def written(src: Scene, path: Path) -> float:
    """Writes the page of a scene against a moved copy, and gives the seconds that took."""
    T = random_pose(np.random.default_rng(0))
    ref = src.transformed(T)
    matches = tuple(Match(node, node, 1.0) for node in src.ids)
    found = Alignment(
        src.ids, ref.ids, np.broadcast_to(np.float32(0), (len(src.ids), len(ref.ids))), matches, T, confidence=1.0
    )
    start = time.perf_counter()
    path.write_text(alignment_page(src, ref, found, synthetic=True), encoding="utf-8")
    return time.perf_counter() - start


def opened(browser: Browser, path: Path) -> tuple[float, float]:
    """Seconds from asking for the file to a finished picture of it, and milliseconds a frame while it turns."""
    with browser.new_context(viewport=WINDOW) as context:
        page = context.new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(".pane:last-child[data-drawn]")
        page.screenshot(type="jpeg")
        return time.perf_counter() - start, page.evaluate(FRAME_MS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=200_000, help="in both clouds together")
    parser.add_argument("--objects", type=int, nargs="*", default=[5000, 200_000], help="in each object map")
    arguments = parser.parse_args()
    print(f"{'pair':28}{'write s':>9}{'MB':>7}{'open s':>8}{'frame ms':>10}   (medians of {REPEATS} openings)")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        path = Path(folder) / "page.html"
        for name, scene in scenes(arguments.points, arguments.objects):
            write_s = written(scene, path)
            open_s, frame_ms = map(
                statistics.median, zip(*(opened(browser, path) for _ in range(REPEATS)), strict=True)
            )
            print(f"{name:28}{write_s:9.2f}{path.stat().st_size / 1e6:7.2f}{open_s:8.2f}{frame_ms:10.0f}")


if __name__ == "__main__":
    main()
