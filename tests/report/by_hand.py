"""Results made from known truth, so that the pages are tested apart from the aligner."""

import base64
import json
import re

import numpy as np

from sgalign import Alignment, Match

MARKUP = "</script><img src=x onerror=alert(1)><b id='planted'>&amp;{{7*7}}\"<!--"


def truth(src, ref, T=None, matches=None, **rest):
    matches = {node: node for node in src.ids} if matches is None else matches
    pairs = tuple(Match(a, b, 0.9) for a, b in matches.items())
    scores = np.eye(len(src.ids), len(ref.ids), dtype=np.float32)
    return Alignment(src.ids, ref.ids, scores, pairs, T, **{"confidence": 0.87} | rest)


def data_of(page_text):
    return json.loads(re.search('<script type="application/json" id="data">(.*?)</script>', page_text)[1])


def drawn_points(data, view, placed):
    """A layer's points where a view puts them."""
    entry = data["views"][view]["placed"][placed]
    points = np.frombuffer(base64.b64decode(data["layers"][entry["layer"]]["points"]), "<f4").reshape(-1, 3)
    pose = np.reshape(entry["pose"], (3, 4))
    return points @ pose[:, :3].T + pose[:, 3]
