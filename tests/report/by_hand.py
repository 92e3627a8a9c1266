"""Results made from known truth, so that the pages are tested apart from the aligner."""

import base64
import json
import re

import numpy as np

from sgalign import Alignment, Match

MARKUP = "</script><img src=x onerror=alert(1)><b id='planted'>&amp;{{7*7}}\"<!--"
NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
DECODE_PNG = """async (png) => {
    const image = await createImageBitmap(new Blob([Uint8Array.from(atob(png), (letter) => letter.charCodeAt(0))]));
    const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
    context.drawImage(image, 0, 0);
    const { data } = context.getImageData(0, 0, image.width, image.height);
    return [image.width, Array.from(data, (byte) => String.fromCharCode(byte)).join("")];
}"""


def truth(src, ref, T=None, matches=None, **rest):
    matches = {node: node for node in src.ids} if matches is None else matches
    pairs = tuple(Match(a, b, 0.9) for a, b in matches.items())
    scores = np.eye(len(src.ids), len(ref.ids), dtype=np.float32)
    return Alignment(src.ids, ref.ids, scores, pairs, T, **{"confidence": 0.87} | rest)


def picture(page, pane=-1):
    """A pane as it is on the screen, all canvases together: (height, width, RGB)."""
    page.evaluate(NEXT_FRAME)
    png = base64.b64encode(page.locator(".picture").nth(pane).screenshot()).decode()
    width, rgba = page.evaluate(DECODE_PNG, png)
    return np.frombuffer(rgba.encode("latin-1"), np.uint8).reshape(-1, width, 4)[..., :3].astype(int)


def orange(pixels):
    """Where the first scene's colour shows, however it is shaded."""
    return pixels[..., 0] - pixels[..., 2] > 50


def blue(pixels):
    is_blue = pixels[..., 2] - pixels[..., 0] > 50
    is_blue[:, -30:] = False  # the slider
    return is_blue


def cells(page, selector):
    return page.locator(f"{selector} td").all_text_contents()


def data_of(page_text):
    return json.loads(re.search('<script type="application/json" id="data">(.*?)</script>', page_text)[1])


def drawn_points(data, view, placed):
    """A layer's points where a view puts them."""
    entry = data["views"][view]["placed"][placed]
    points = np.frombuffer(base64.b64decode(data["layers"][entry["layer"]]["points"]), "<f4").reshape(-1, 3)
    pose = np.reshape(entry["pose"], (3, 4))
    return points @ pose[:, :3].T + pose[:, 3]
