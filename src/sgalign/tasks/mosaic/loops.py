"""What closed loops say about the links in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.linalg import inv

from sgalign.tasks.mosaic.assembly import Assembly, Bridge
from sgalign.tasks.mosaic.links import Link
from sgalign.tasks.mosaic.pose_graph import PoseGraph

CHANCE_CLOSING = 0.01  # that wrong links, each the one clear best of its pair, close a loop
MOST_LOOPS = 2  # further ones pass through the same overlaps, and so repeat the same mistake if it is one


def triangle_votes(links: Sequence[Link], graph: PoseGraph) -> dict[Link, np.ndarray]:
    """For each link, whether each way round by a third fragment gives the same pose."""
    onto: defaultdict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for link in links:
        onto[link.src][link.ref], onto[link.ref][link.src] = link.T_ref_from_src, inv(link.T_ref_from_src)
    votes = {}
    for link in links:
        detours = [onto[via][link.ref] @ T for via, T in onto[link.src].items() if link.ref in onto[via]]
        votes[link] = graph.agree([link] * len(detours), np.array(detours).reshape(-1, 4, 4))
    return votes


def vouching(bridges: Sequence[Bridge], assembly: Assembly) -> list[float]:
    """Per bridge, the factor by which loops raise the odds of its strongest link.

    A loop runs back along another link of the bridge, or along two other bridges by way of a third group. It counts
    for as much as that way is likely, and only distinct links take part.
    """
    onto: defaultdict[int, dict[int, tuple[np.ndarray, float]]] = defaultdict(dict)
    for link in (bridge.links[0] for bridge in reversed(bridges) if bridge.links[0].distinct):
        src, ref, T = assembly.groups[link.src][0], assembly.groups[link.ref][0], assembly.T_joining(link)
        onto[src][ref], onto[ref][src] = (T, link.confidence), (inv(T), link.confidence)

    def factor(link: Link, *others: Link) -> float:
        chances = [other.confidence for other in others if other.distinct]
        src, ref = assembly.groups[link.src][0], assembly.groups[link.ref][0]
        for via in onto[src].keys() & onto[ref].keys():
            (T_first, first), (T_second, second) = onto[src][via], onto[via][ref]
            detour = inv(assembly.poses[link.ref]) @ T_second @ T_first @ assembly.poses[link.src]
            if assembly.graph.agree([link], detour[None])[0]:
                chances.append(first * second)
        return float(np.prod([1 - chance + chance / CHANCE_CLOSING for chance in sorted(chances)[-MOST_LOOPS:]]))

    return [factor(*bridge.links) if bridge.links[0].distinct else 1.0 for bridge in bridges]
