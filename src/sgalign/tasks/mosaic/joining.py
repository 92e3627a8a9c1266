"""Decides which fragments belong together.

Any aligner accepts a few unrelated pairs, and among many fragments a few is too many. So a link joins two groups
only when loops or other links bear it out, or when it is found again between the merged surroundings of its ends.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np
from numpy.linalg import inv
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee

from sgalign.geometry.rigid import moved
from sgalign.scene import Scene
from sgalign.tasks.locate.fingerprints import fingerprint
from sgalign.tasks.locate.index import Index, best_first, discounted
from sgalign.tasks.mosaic.assembly import Assembly, Bridge, strength
from sgalign.tasks.mosaic.links import Job, Link, Linker, Refusal, Setup
from sgalign.tasks.mosaic.loops import triangle_votes, vouching
from sgalign.tasks.mosaic.pose_graph import PoseGraph, adjacency, ends, relative
from sgalign.tasks.scenes import Resolution

FIRST_TRIES = 3  # each fragment is aligned with so many of its shortlist, and with those that chose it
SHORTLIST = 60
LATER_TRIES, TRIES_PER_JOIN = 3, 100  # further pairs: so many per fragment, and so many for each join that they bring
LEAF_TRIES = 6
GROUP_TRIES = 3  # other groups that a lone fragment may then be aligned with, merged; a group of three gets one
MOST_RIVALS = 20  # the odds of a link are shared among the other fragments, but no ranking is worse than so many
REFUTING = 2  # triangles, all broken; one alone does not say which of its sides is at fault
BEYOND_DOUBT = 3  # so many sure links need no verifying, and as many more make up for each one against
SURROUNDINGS = (5, 2)  # fragments merged around each end: about a room's worth; then fewer, since many may be bent
LOOP_HOPS = 3  # fragments further apart in the graph than this, yet close in space, may close a loop
DRIFT = 0.1  # the most that a chain of links is believed to err, as a share of its length

UNSURE = "their pose has confidence {:.2f}, which is too little among so many scenes, and no other link bears it out"
REFUTED = "their pose has confidence {:.2f}, but it breaks the loops that it lies in"
UNVERIFIED = "their pose has confidence {:.2f}, but does not hold once the scenes around them are taken in"

Group = tuple[int, ...]
Meeting = tuple[frozenset[Group], Link | None]
"""Two groups, and the strongest link of the bridge that brought them together, if any did."""


@dataclass(frozen=True, eq=False)
class Joined:
    """Where joining ended, and all that it takes to go on from there with more fragments."""

    poses: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 4)))
    groups: Sequence[Group] = ()
    kept: Sequence[Link] = ()
    """As weighed in the optimum."""
    links: Sequence[Link] = ()
    """All, as aligned; one per pair."""
    tried: dict[frozenset[int], Refusal | None] = field(default_factory=dict)
    """Per pair that was aligned, why it would not be joined."""
    met: Counter[Meeting] = field(default_factory=Counter)
    """How often two groups were aligned, merged."""


def shortlists(scenes: Sequence[Scene], setup: Setup, first: int = 0) -> dict[int, list[int]]:
    """For each scene from `first` on, the others that are likeliest to overlap it."""
    index = Index([partial(fingerprint, scene) for scene in scenes], Resolution.of(scenes, setup.settings).rounded())
    ranked = {}
    for one in range(first, len(scenes)):
        remoteness = setup.path[one].remoteness(setup.path) if setup.path else np.full(len(scenes), np.nan)
        remoteness[one] = np.inf
        ranked[one] = best_first(index.scores(scenes[one]), remoteness)[:SHORTLIST]
    return ranked


class Joiner:
    def __init__(self, linker: Linker, earlier: Joined) -> None:
        self._linker, self._settings, self._count = linker, linker.setup.settings, len(linker.scenes)
        self._graph = PoseGraph(linker.scenes, linker.setup)
        self._shortlists = shortlists(linker.scenes, linker.setup, len(earlier.poses))
        self._tried, self._met = dict(earlier.tried), Counter(earlier.met)
        self._assembly = assembly = Assembly(self._graph)
        assembly.add(list(earlier.links))
        assembly.resume(earlier.poses, earlier.groups, [assembly.links[link.pair] for link in earlier.kept])

    def run(self) -> Joined:
        if self._linker.setup.path:
            self._try_pairs((one - 1, one) for one in self._shortlists if one)
        self._try_pairs((one, other) for one, ranked in self._shortlists.items() for other in ranked[:FIRST_TRIES])
        self._seed()
        self._grow()
        self._search_on()
        spent: Counter[Group] = Counter()
        while self._try_groups(spent):
            self._grow()
        self._try_pairs([*self._loop_candidates(), *self._braces()])
        self._assembly.join([])
        self._reconsider()
        return self._settle()

    def _sure(self, link: Link, vouched: float = 1.0) -> bool:
        rivals = min(self._count - 1, MOST_RIVALS)
        confidence = link.confidence * vouched / (link.confidence * vouched + 1 - link.confidence)
        return discounted(confidence, rivals) >= self._settings.min_confidence

    def _try_pairs(self, pairs: Iterable[tuple[int, int]]) -> int:
        """Align those not yet tried, the smaller onto the larger, in an order that keeps neighbours in one batch."""
        fresh = {pair for pair in map(frozenset, pairs) if pair not in self._tried}
        if not fresh:
            return 0
        rows = np.array(sorted(sorted(pair, key=lambda i: (self._graph.radii_m[i], i)) for pair in fresh))
        place = np.argsort(reverse_cuthill_mckee(adjacency(rows[:, 0], rows[:, 1], np.ones(len(rows)), self._count)))
        rows = rows[np.argsort(place[rows].max(axis=1), kind="stable")].tolist()
        outcomes = self._linker.run([Job(src, ref) for src, ref in rows])
        for pair, (link, refusal) in zip(rows, outcomes, strict=True):
            self._tried[frozenset(pair)] = _doubt(link, UNSURE) if link and not refusal else refusal
        self._assembly.add([link for link, _ in outcomes if link])
        return len(fresh)

    def _seed(self) -> None:
        """Discard the links that triangles refute. Join by each fragment's strongest, where triangles bear it out.

        A link in no triangle counts only if it is the strongest at both its ends.
        """
        sure = sorted(filter(self._sure, self._assembly.held + self._assembly.loose), key=strength)
        votes, loose = triangle_votes(sure, self._graph), set(self._assembly.loose)
        refuted = {link for link in loose & votes.keys() if len(votes[link]) >= REFUTING and not votes[link].any()}
        self._assembly.discard(refuted)
        self._tried |= {link.pair: _doubt(link, REFUTED) for link in refuted}
        strongest = {end: link for link in sure if link not in refuted for end in (link.src, link.ref)}
        self._assembly.join(
            link
            for link in dict.fromkeys(strongest[end] for end in self._shortlists if end in strongest)
            if (votes[link].mean() >= 0.5 if len(votes[link]) else strongest[link.src] is strongest[link.ref])
        )

    def _grow(self) -> None:
        """Cross the bridges that are beyond doubt or else verify each group's strongest, until none is left."""
        assembly = self._assembly
        while True:
            bridges = assembly.bridges()
            if certain := [bridge.links[0] for bridge in bridges if self._beyond_doubt(bridge)]:
                assembly.join(certain)
                continue
            jobs: dict[Job, float] = {}
            busy: set[int] = set()
            for bridge, vouched in zip(bridges, vouching(bridges, assembly), strict=True):
                link = bridge.links[0]
                sides = {assembly.groups[link.src][0], assembly.groups[link.ref][0]}
                if self._lone(link) and not self._sure(link, vouched):  # nothing around them could say more
                    continue
                meeting = self._meeting(link.src, link.ref, link)
                if not sides <= busy and (attempt := self._met[meeting]) < len(SURROUNDINGS):
                    busy |= sides
                    self._met[meeting] += 1 if self._sure(link) else len(SURROUNDINGS)
                    link = next((other for other in bridge.links[attempt:] if not other.weak), link)
                    jobs[assembly.job(link.src, link.ref, SURROUNDINGS[attempt], link.T_ref_from_src)] = vouched
            if not jobs:
                return
            self._join_where_sure(jobs)

    def _beyond_doubt(self, bridge: Bridge) -> bool:
        link, sure = bridge.links[0], sum(map(self._sure, bridge.links))
        return sure >= BEYOND_DOUBT * (1 + bridge.dissent) or (link.verified and sure > bridge.dissent)

    def _lone(self, link: Link) -> bool:
        return len(self._assembly.groups[link.src]) == len(self._assembly.groups[link.ref]) == 1

    def _reconsider(self) -> None:
        """Where sure links are left over, an early join may have been wrong. Join again, knowing all the links."""
        assembly = self._assembly
        groups = {assembly.groups[end] for link in assembly.loose if self._sure(link) for end in link.pair}
        members = {member for group in groups if group[0] in self._shortlists for member in group}
        assembly.dissolve(members)
        for meeting in [each for each in self._met if all(group[0] in members for group in each[0])]:
            del self._met[meeting]
        self._seed()
        self._grow()

    def _search_on(self) -> None:
        """Go down the shortlists for partners outside each group, for as long as that brings joins."""
        credit = LATER_TRIES * len(self._shortlists) * self._settings.effort
        for place in range(FIRST_TRIES, SHORTLIST):
            groups = len(self._groups())
            if tried := self._try_pairs(self._outward(self._shortlists, [place])):
                self._grow()
            credit += TRIES_PER_JOIN * self._settings.effort * (groups - len(self._groups())) - tried
            if credit < 0:
                return

    def _try_groups(self, spent: Counter[Group]) -> bool:
        """Align groups that no link connects: merged, they may overlap enough where no two fragments did."""
        assembly, jobs = self._assembly, {}
        for group in (group for group in self._groups() if spent[group] < math.ceil(GROUP_TRIES / len(group))):
            for own, other in self._outward(group, range(SHORTLIST)):
                if len(group) <= len(assembly.groups[other]) > 1 and not self._met[self._meeting(own, other)]:
                    spent[group] += 1
                    self._met[self._meeting(own, other)] = len(SURROUNDINGS)
                    jobs[assembly.job(own, other, SURROUNDINGS[0])] = 1.0
                    break
        self._join_where_sure(jobs)
        return bool(jobs)

    def _join_where_sure(self, jobs: dict[Job, float]) -> None:
        """Each job comes with the factor by which loops vouch for its initial pose."""
        sure = []
        for (job, vouched), (link, _) in zip(jobs.items(), self._linker.run(list(jobs)), strict=True):
            same = link and (job.initial is None or self._graph.agree([link], job.initial[None])[0])
            if link and same and self._sure(link, vouched if link.distinct else 1.0):
                sure.append(link)
            elif job.initial is not None and not (asked := self._assembly.links[frozenset((job.src, job.ref))]).weak:
                self._tried[asked.pair] = _doubt(asked, UNVERIFIED if self._sure(asked) else UNSURE)
        self._assembly.add(sure)
        self._assembly.join(sure)

    def _groups(self) -> list[Group]:
        return [group for index, group in enumerate(self._assembly.groups) if group[0] == index]

    def _outward(self, members: Iterable[int], places: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Pairs of a member and a fragment outside its group, by their place on the member's shortlist."""
        for place in places:
            for member in members:
                for other in self._shortlists.get(member, [])[place : place + 1]:
                    if not self._assembly.together(member, other):
                        yield member, other

    def _meeting(self, first: int, second: int, link: Link | None = None) -> Meeting:
        return frozenset((self._assembly.groups[first], self._assembly.groups[second])), link

    def _loop_candidates(self) -> Iterable[tuple[int, int]]:
        """For each fragment, the best of its shortlist that is far along the links but may well be near in space."""
        assembly, radii_m = self._assembly, self._graph.radii_m
        centres, paths = self._placed_centres(), self._paths()
        for one, ranked in self._shortlists.items():
            near = assembly.within_hops(one, LOOP_HOPS)
            untried = (other for other in ranked if frozenset((one, other)) not in self._tried)
            if far := [other for other in untried if assembly.together(one, other) and other not in near]:
                reach_m = (radii_m[one] + radii_m[far]) / 2 + DRIFT * dijkstra(paths, False, one)[far]
                within = np.linalg.norm(centres[far] - centres[one], axis=1) < reach_m
                if within.any():
                    yield one, far[int(within.argmax())]

    def _braces(self) -> Iterator[tuple[int, int]]:
        """A link in no triangle is a hinge. Pair each end with the nearest of the other's neighbours.

        A fragment that hangs by one link may belong elsewhere, so it also goes on down its shortlist.
        """
        assembly, centres = self._assembly, self._placed_centres()
        for link in assembly.held:
            around = {end: assembly.within_hops(end, 1) - link.pair for end in (link.src, link.ref)}
            if around[link.src].isdisjoint(around[link.ref]) and max(link.pair) in self._shortlists:
                for one, other in ((link.src, link.ref), (link.ref, link.src)):
                    if not around[one]:
                        yield from ((one, k) for k in self._shortlists.get(one, [])[: FIRST_TRIES + LEAF_TRIES])
                    if untried := sorted(k for k in around[other] if frozenset((one, k)) not in self._tried):
                        yield one, untried[np.linalg.norm(centres[untried] - centres[one], axis=1).argmin()]

    def _settle(self) -> Joined:
        """Optimise over the links held and those that drift alone can explain; reject what then still disagrees."""
        assembly, graph, groups = self._assembly, self._graph, self._groups()
        doubted = [link for link in assembly.loose if assembly.together(link.src, link.ref) and self._sure(link)]
        paths = self._paths()
        cycles_m = np.array([dijkstra(paths, False, link.src)[link.ref] for link in doubted])
        closing = (
            graph.misfit_m(doubted, relative(doubted, assembly.poses)) < graph.tolerance_m(doubted) + DRIFT * cycles_m
        )
        firsts = [group[0] for group in groups]
        poses = inv(assembly.poses[[group[0] for group in assembly.groups]]) @ assembly.poses
        poses[firsts] = np.eye(4)
        poses, kept = graph.optimised([*assembly.held, *compress(doubted, closing)], poses, firsts)
        poses.flags.writeable = False
        return Joined(poses, groups, kept, list(assembly.links.values()), self._tried, self._met)

    def _placed_centres(self) -> np.ndarray:
        return np.array([moved(T, centre) for T, centre in zip(self._assembly.poses, self._graph.centres, strict=True)])

    def _paths(self) -> sparse.csr_array:
        """The held links, each as long as the distance between its fragments."""
        src, ref = ends(self._assembly.held)
        centres = self._placed_centres()
        return adjacency(src, ref, np.linalg.norm(centres[src] - centres[ref], axis=1), self._count)


def _doubt(link: Link, reason: str) -> Refusal:
    return Refusal(link.src, link.ref, reason.format(link.confidence), link.confidence)
