"""Fragments joined into rigid groups, one link at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.linalg import inv

from sgalign.geometry.rigid import moved
from sgalign.geometry.sampling import farthest_points
from sgalign.tasks.mosaic.links import Job, Link
from sgalign.tasks.mosaic.pose_graph import PoseGraph, relative

SURROUNDING_HOPS = 2  # poses drift little over so few links
MOST_RIVAL_POSES = 12  # of the links between two groups, the strongest so many are tried as the pose


@dataclass(frozen=True)
class Bridge:
    """The links between two groups that agree on one pose, strongest first, and how many say otherwise."""

    links: list[Link]
    dissent: int
    """Weak links do not count."""


def strength(link: Link) -> tuple[float, int]:
    return link.confidence, len(link.matches)


class Assembly:
    """A link is `loose` until it is discarded or `held`, which means that the poses within a group agree with it."""

    def __init__(self, graph: PoseGraph) -> None:
        count = len(graph.centres)
        self.graph = graph
        self.poses = np.tile(np.eye(4), (count, 1, 1))
        self.groups: list[tuple[int, ...]] = [(index,) for index in range(count)]
        """Per fragment, the sorted members of its group."""
        self.links: dict[frozenset[int], Link] = {}
        """The latest for each pair."""
        self.held: list[Link] = []
        self.loose: list[Link] = []
        self._neighbours: list[set[int]] = [set() for _ in range(count)]

    def together(self, first: int, second: int) -> bool:
        return self.groups[first] is self.groups[second]

    def add(self, links: list[Link]) -> None:
        self.discard(self.links[link.pair] for link in links if link.pair in self.links)
        self.links |= {link.pair: link for link in links}
        self.loose += links

    def discard(self, links: Iterable[Link]) -> None:
        dropped = set(links)
        self.loose = [link for link in self.loose if link not in dropped]

    def join(self, links: Iterable[Link]) -> None:
        """Join groups by these loose links, strongest first; then hold every loose link that the poses bear out."""
        for link in sorted(links, key=strength, reverse=True):
            if not self.together(link.src, link.ref):
                self.poses[list(self.groups[link.src])] = self.T_joining(link) @ self.poses[list(self.groups[link.src])]
                members = tuple(sorted(self.groups[link.src] + self.groups[link.ref]))
                for member in members:
                    self.groups[member] = members
        inner = [link for link in self.loose if self.together(link.src, link.ref)]
        agreeing = self.graph.agree(inner, relative(inner, self.poses))
        self._hold(list(compress(inner, agreeing)))

    def resume(self, poses: np.ndarray, groups: Iterable[tuple[int, ...]], held: list[Link]) -> None:
        """Put the first fragments back as an earlier assembly left them."""
        self.poses[: len(poses)] = poses
        for group in groups:
            for member in group:
                self.groups[member] = group
        self._hold(held)

    def dissolve(self, members: set[int]) -> None:
        """Let these fragments, which make up whole groups, stand alone again, and their links be loose."""
        self.loose += [link for link in self.held if link.src in members]
        self.held = [link for link in self.held if link.src not in members]
        for member in members:
            self.groups[member], self._neighbours[member], self.poses[member] = (member,), set(), np.eye(4)

    def bridges(self) -> list[Bridge]:
        """For each two groups with links between them, the best supported bridge and its rival; strongest first."""
        between = defaultdict(list)
        for link in sorted(self.loose, key=strength, reverse=True):
            if not self.together(link.src, link.ref):
                between[frozenset((self.groups[link.src][0], self.groups[link.ref][0]))].append(link)
        bridges = []
        for links in between.values():
            bridges.append(best := self._bridge(links))
            if best.dissent:
                rival = self._bridge([link for link in links if not link.weak and link not in best.links])
                bridges.append(Bridge(rival.links, rival.dissent + len(best.links)))
        return sorted(bridges, key=lambda bridge: strength(bridge.links[0]), reverse=True)

    def within_hops(self, fragment: int, hops: int) -> set[int]:
        reached = {fragment}
        for _ in range(hops):
            reached = reached.union(*(self._neighbours[member] for member in reached))
        return reached

    def job(self, src: int, ref: int, most: int, initial: np.ndarray | None = None) -> Job:
        """Align two fragments, each merged with at `most` so many around it."""
        return Job(src, ref, self._surroundings(src, most), self._surroundings(ref, most), initial)

    def _hold(self, links: list[Link]) -> None:
        for link in links:
            self._neighbours[link.src].add(link.ref)
            self._neighbours[link.ref].add(link.src)
        self.held += links
        self.discard(links)

    def _surroundings(self, fragment: int, most: int) -> dict[int, np.ndarray]:
        """A few nearby members of the group, spread as widely as can be, with their poses in the fragment's frame."""
        others = sorted(self.within_hops(fragment, 1 if most <= SURROUNDING_HOPS else SURROUNDING_HOPS) - {fragment})
        if len(others) > most:
            centres = np.array([moved(self.poses[other], self.graph.centres[other]) for other in others])
            others = sorted({others[row] for row in farthest_points(centres, most)})
        return {other: inv(self.poses[fragment]) @ self.poses[other] for other in others}

    def T_joining(self, link: Link) -> np.ndarray:
        """Takes the frame of the source's group to that of the reference's."""
        return self.poses[link.ref] @ link.T_ref_from_src @ inv(self.poses[link.src])

    def _bridge(self, links: list[Link]) -> Bridge:
        if len(links) == 1:
            return Bridge(links, 0)
        src_poses, ref_poses = self.poses[[link.src for link in links]], self.poses[[link.ref for link in links]]
        confidences = np.array([link.confidence for link in links])
        votes = []
        for proposer in links[:MOST_RIVAL_POSES]:
            T = self.T_joining(proposer)
            same_way = np.array([self.together(link.src, proposer.src) for link in links])
            joining = np.where(same_way[:, None, None], T, inv(T))
            votes.append(self.graph.agree(links, inv(ref_poses) @ joining @ src_poses))
        best = max(votes, key=lambda agreeing: confidences[agreeing].sum())
        dissent = sum(not link.weak for link in compress(links, ~best))
        return Bridge(list(compress(links, best)), dissent)
