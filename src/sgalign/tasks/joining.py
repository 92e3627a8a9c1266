"""Decides which fragments belong together.

Any aligner accepts a few unrelated pairs, and among many fragments a few is too many. So a link joins two groups
only when cycles or other links bear it out, or when it is found again between the merged surroundings of its ends.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.linalg import inv
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee

from sgalign.geometry.rigid import moved
from sgalign.tasks.assembly import Assembly, Bridge, strength
from sgalign.tasks.links import Job, Link, Linker
from sgalign.tasks.pose_graph import PoseGraph, ends, relative
from sgalign.tasks.retrieval import discounted, shortlists

FIRST_TRIES = 3  # each fragment is aligned with so many of its shortlist, and with those that chose it
SHORTLIST = 40
LATER_TRIES = 6  # further pairs of fragments that a group with no link to the outside may try
GROUP_TRIES = 3  # other groups that a lone fragment may then be aligned with, merged; a group of three gets one
MOST_RIVALS = 20  # however many fragments there are, each is only ever compared with about so many
REFUTING = 2  # triangles, all broken; one alone does not say which of its sides is at fault
UNANIMOUS = 3  # so many sure links, with none against, need no second look
LOOP_HOPS = 3  # fragments further apart in the graph than this, yet close in space, may close a loop
DRIFT = 0.1  # the most that a chain of links is believed to err, as a share of its length

Group = tuple[int, ...]


class Joiner:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._graph = PoseGraph(linker.scenes, linker.settings)
        self._assembly = Assembly(self._graph)
        self._shortlists = shortlists(linker.scenes, SHORTLIST)
        self._rivals = min(len(linker.scenes) - 1, MOST_RIVALS)
        self._tried_pairs: set[frozenset[int]] = set()
        self._tried_groups: set[frozenset[Group]] = set()
        self._spent: defaultdict[tuple[str, Group], int] = defaultdict(int)

    def run(self) -> tuple[np.ndarray, list[Group], list[Link], list[Link]]:
        """The poses, the groups, the links that hold them together, and those rejected."""
        assembly = self._assembly
        self._try_pairs((one, other) for one, ranked in enumerate(self._shortlists) for other in ranked[:FIRST_TRIES])
        self._seed()
        while self._cross_bridges() or self._try_more_pairs() or self._try_groups():
            pass
        self._try_pairs(self._loop_candidates())
        assembly.join([])
        return self._settle()

    def _sure(self, link: Link) -> bool:
        return discounted(link.confidence, self._rivals) >= self._linker.settings.min_confidence

    def _try_pairs(self, pairs: Iterable[tuple[int, int]]) -> bool:
        """Align those not yet tried, the smaller onto the larger, in an order that keeps neighbours in one batch."""
        fresh = {frozenset(pair) for pair in pairs} - self._tried_pairs
        if not fresh:
            return False
        self._tried_pairs |= fresh
        rows = np.array(sorted(sorted(pair, key=lambda i: (self._graph.radii_m[i], i)) for pair in fresh))
        place = np.argsort(reverse_cuthill_mckee(self._adjacency(rows[:, 0], rows[:, 1], np.ones(len(rows)))))
        rows = rows[np.argsort(place[rows].max(axis=1), kind="stable")]
        self._assembly.add(self._linker.run([Job(src, ref) for src, ref in rows.tolist()]))
        return True

    def _seed(self) -> None:
        """Discard the links that triangles refute. Join by each fragment's strongest, where triangles bear it out.

        A link in no triangle counts only if it is the strongest at both its ends.
        """
        sure = sorted(filter(self._sure, self._assembly.loose), key=strength)
        votes = _triangle_votes(sure, self._graph)
        refuted = [link for link in sure if len(votes[link]) >= REFUTING and not votes[link].any()]
        self._assembly.discard(refuted)
        standing = set(sure) - set(refuted)
        strongest = {end: link for link in sure if link in standing for end in (link.src, link.ref)}
        self._assembly.join(
            link
            for link in dict.fromkeys(strongest.values())
            if (votes[link].mean() >= 0.5 if len(votes[link]) else strongest[link.src] is strongest[link.ref])
        )

    def _cross_bridges(self) -> bool:
        """Cross the bridges that are beyond doubt or, failing that, take a second look at each group's strongest."""
        assembly = self._assembly
        bridges = assembly.bridges()
        if certain := [bridge.links[0] for bridge in bridges if self._unanimous(bridge)]:
            assembly.join(certain)
            return True
        jobs: list[Job] = []
        busy: set[int] = set()
        for link in (bridge.links[0] for bridge in bridges):
            sides = {assembly.groups[link.src][0], assembly.groups[link.ref][0]}
            if not sides <= busy and self._first_meeting(link.src, link.ref):
                busy |= sides
                jobs.append(assembly.job(link.src, link.ref, link.T_ref_from_src))
        return self._join_where_sure(jobs)

    def _unanimous(self, bridge: Bridge) -> bool:
        return not bridge.dissent and sum(map(self._sure, bridge.links)) >= UNANIMOUS

    def _try_more_pairs(self) -> bool:
        """Go further down the shortlists, for partners outside each group."""
        pairs = []
        for group in self._groups():
            untried = (pair for pair in self._outward(group) if frozenset(pair) not in self._tried_pairs)
            for _, pair in zip(range(LATER_TRIES // 2), untried, strict=False):
                if self._spend("pairs", group, LATER_TRIES):
                    pairs.append(pair)
        return self._try_pairs(pairs)

    def _try_groups(self) -> bool:
        """Align groups that no link connects: merged, they may overlap enough where no two fragments did."""
        assembly, jobs = self._assembly, []
        for group in self._groups():
            for own, other in self._outward(group):
                if len(group) <= len(assembly.groups[other]) > 1 and not self._have_met(own, other):
                    budget = math.ceil(GROUP_TRIES / len(group))
                    if self._spend("groups", group, budget) and self._first_meeting(own, other):
                        jobs.append(assembly.job(own, other))
                    break
        return self._join_where_sure(jobs)

    def _join_where_sure(self, jobs: Sequence[Job]) -> bool:
        sure = [link for link in self._linker.run(jobs) if self._sure(link)]
        self._assembly.add(sure)
        self._assembly.join(sure)
        return bool(jobs)

    def _groups(self) -> list[Group]:
        return [group for index, group in enumerate(self._assembly.groups) if group[0] == index]

    def _outward(self, group: Group) -> Iterable[tuple[int, int]]:
        """Pairs of a member and a fragment outside the group, by their place on the member's shortlist."""
        for place in range(len(self._shortlists[0])):
            for member in group:
                if not self._assembly.together(member, other := self._shortlists[member][place]):
                    yield member, other

    def _spend(self, purpose: str, group: Group, budget: int) -> bool:
        self._spent[purpose, group] += 1
        return self._spent[purpose, group] <= budget

    def _have_met(self, first: int, second: int) -> bool:
        return frozenset((self._assembly.groups[first], self._assembly.groups[second])) in self._tried_groups

    def _first_meeting(self, first: int, second: int) -> bool:
        """Whether these fragments' groups, as they now are, are yet to be aligned. Marks them as aligned."""
        fresh = not self._have_met(first, second)
        self._tried_groups.add(frozenset((self._assembly.groups[first], self._assembly.groups[second])))
        return fresh

    def _loop_candidates(self) -> Iterable[tuple[int, int]]:
        """For each fragment, the best of its shortlist that is far along the links but may well be near in space."""
        assembly, radii_m = self._assembly, self._graph.radii_m
        centres, paths = self._placed_centres(), self._paths()
        for one, ranked in enumerate(self._shortlists):
            near = assembly.within_hops(one, LOOP_HOPS)
            if far := [other for other in ranked if assembly.together(one, other) and other not in near]:
                reach_m = (radii_m[one] + radii_m[far]) / 2 + DRIFT * dijkstra(paths, False, one)[far]
                within = np.linalg.norm(centres[far] - centres[one], axis=1) < reach_m
                if within.any():
                    yield one, far[int(within.argmax())]

    def _settle(self) -> tuple[np.ndarray, list[Group], list[Link], list[Link]]:
        """Optimise over the links held and those that drift alone can explain; reject what then still disagrees."""
        assembly, graph, groups = self._assembly, self._graph, self._groups()
        doubted = [link for link in assembly.loose if assembly.together(link.src, link.ref) and self._sure(link)]
        paths = self._paths()
        cycles_m = np.array([dijkstra(paths, False, link.src)[link.ref] for link in doubted])
        closing = (
            graph.misfit_m(doubted, relative(doubted, assembly.poses)) < graph.tolerance_m(doubted) + DRIFT * cycles_m
        )
        links = assembly.held + [link for link, closes in zip(doubted, closing, strict=True) if closes]

        firsts = [group[0] for group in groups]
        poses = inv(assembly.poses[[group[0] for group in assembly.groups]]) @ assembly.poses
        poses[firsts] = np.eye(4)
        poses = graph.optimised(links, poses, firsts)
        kept = [link for link, agrees in zip(links, graph.agree(links, relative(links, poses)), strict=True) if agrees]
        accepted = set(kept)
        return poses, groups, kept, [link for link in assembly.links if link not in accepted]

    def _placed_centres(self) -> np.ndarray:
        return np.array([moved(T, centre) for T, centre in zip(self._assembly.poses, self._graph.centres, strict=True)])

    def _paths(self) -> sparse.csr_array:
        """The held links, each as long as the distance between its fragments."""
        src, ref = ends(self._assembly.held)
        centres = self._placed_centres()
        return self._adjacency(src, ref, np.linalg.norm(centres[src] - centres[ref], axis=1))

    def _adjacency(self, src: np.ndarray, ref: np.ndarray, values: np.ndarray) -> sparse.csr_array:
        count = len(self._shortlists)
        return sparse.csr_array((values, (src.astype(np.int32), ref.astype(np.int32))), (count, count))


def _triangle_votes(links: Sequence[Link], graph: PoseGraph) -> dict[Link, np.ndarray]:
    """For each link, whether each way round by a third fragment gives the same pose."""
    onto: defaultdict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for link in links:
        onto[link.src][link.ref], onto[link.ref][link.src] = link.T_ref_from_src, inv(link.T_ref_from_src)
    votes = {}
    for link in links:
        detours = [onto[via][link.ref] @ T for via, T in onto[link.src].items() if link.ref in onto[via]]
        votes[link] = graph.agree([link] * len(detours), np.array(detours).reshape(-1, 4, 4))
    return votes
