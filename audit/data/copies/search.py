"""From thumbnails to pairs of copies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from audit.data.copies import agreement
from audit.data.copies.alignment import proposed
from audit.data.copies.landmarks import COUNT, WIDTH, landmarks, outline
from audit.data.copies.neighbours import Index, Integers
from audit.data.copies.threads import mapped, serial_libraries
from audit.data.copies.thumbnails import Thumbnail
from audit.data.groups import joined

_CANDIDATES = 4
_ROUNDS = 8
_ASKERS = 64
"""How many images of a cluster look again after it has grown."""
_BATCH = 512


class Pair(NamedTuple):
    first: int
    second: int
    score: float
    """A correlation, and 1 for identical pixels."""


Judge = Callable[[tuple[int, int]], float | None]
"""The score of two images if they are copies."""


def find_copies(thumbnails: Sequence[Thumbnail], sides: NDArray[np.int64] | None = None) -> list[Pair]:
    """Sorted pairs whose connected components are the clusters of copies. Not every pair of one is listed.

    With `sides`, shape (images,) of 0 and 1, each image of side 1 is paired with a copy on side 0, if any.
    The order of the thumbnails doesn't change the clusters.
    """
    order = sorted(range(len(thumbnails)), key=lambda image: thumbnails[image].digest)
    pairs = _pairs([thumbnails[image] for image in order], None if sides is None else sides[order])
    ends = ((order[first], order[second], score) for first, second, score in pairs)
    return sorted(Pair(min(first, second), max(first, second), score) for first, second, score in ends)


def _pairs(thumbnails: Sequence[Thumbnail], sides: Integers | None) -> list[Pair]:
    search = _Search(len(thumbnails), sides)
    if not search.asking().size or not search.stored.size:
        return []
    search.join_identical([thumbnail.digest for thumbnail in thumbnails])
    pixels = [thumbnail.pixels for thumbnail in thumbnails]
    outlines = np.zeros((len(pixels), 1, WIDTH), np.int8)
    places = np.zeros((len(pixels), COUNT, 2), np.float32)
    descriptions = np.zeros((len(pixels), COUNT, WIDTH), np.int8)

    def describe(image: int) -> None:
        if len(pixels[image]) >= agreement.MIN_PLAIN_SIDE:
            outlines[image] = outline(pixels[image])
        if len(pixels[image]) >= agreement.MIN_TEXTURED_SIDE:
            places[image], descriptions[image] = landmarks(pixels[image])

    def same_pixels(pair: tuple[int, int]) -> float | None:
        return agreement.same_pixels(pixels[pair[0]], pixels[pair[1]])

    def same_texture(pair: tuple[int, int]) -> float | None:
        first, second = pair
        affine = proposed((places[first], places[second]), (descriptions[first], descriptions[second]))
        return None if affine is None else agreement.same_texture(pixels[first], pixels[second], affine)

    with serial_libraries():
        mapped(describe, range(len(pixels)))
        search.run(outlines, same_pixels, 1)
        search.run(descriptions, same_texture, _CANDIDATES)
    return search.pairs


class _Search:
    """The pairs found so far, and the clusters that they make."""

    def __init__(self, count: int, sides: Integers | None) -> None:
        self.pairs: list[Pair] = []
        self.clusters = np.arange(count)
        self.across = sides is not None
        self.stored = np.arange(count) if sides is None else np.flatnonzero(sides == 0)
        self._wanting = np.ones(count, bool) if sides is None else sides != 0

    def asking(self) -> Integers:
        return np.flatnonzero(self._wanting)

    def join_identical(self, digests: list[bytes]) -> None:
        firsts = {digests[image]: image for image in reversed(self.stored.tolist())}
        twins = ((image, firsts.get(digests[image], image)) for image in self.asking().tolist())
        self._join([Pair(min(pair), max(pair), 1.0) for pair in twins if pair[0] != pair[1]])

    def run(self, descriptions: NDArray[np.int8], judge: Judge, count: int) -> None:
        """Judge each image's `count` best candidates.

        Close copies hide farther ones, so a cluster that grew asks again for neighbours outside itself, as
        in Borůvka's algorithm.
        """
        index, asking = Index(descriptions, self.stored), self.asking()
        judged: set[tuple[int, int]] = set()
        for _ in range(1 if self.across else _ROUNDS):
            known = len(self.pairs)
            for candidates in index.candidates(asking, self.clusters, count).T:
                waiting = np.column_stack([asking, candidates])[candidates >= 0]
                # Batches of a fixed size skip the same pairs on any number of threads.
                for start in range(0, len(waiting), _BATCH):
                    batch = sorted(self._open(waiting[start : start + _BATCH]) - judged)
                    judged.update(batch)
                    scores = zip(batch, mapped(judge, batch), strict=True)
                    self._join([Pair(*pair, round(score, 4)) for pair, score in scores if score is not None])
            asking = self._members([pair.first for pair in self.pairs[known:]])
            if not asking.size:
                break

    def _open(self, waiting: Integers) -> set[tuple[int, int]]:
        """Those of the pairs (asker, candidate) that would add something."""
        ours, theirs = self.clusters[waiting].T
        waiting = waiting[self._wanting[waiting[:, 0]] & (ours != theirs)]
        return {(min(pair), max(pair)) for pair in waiting.tolist()}

    def _join(self, pairs: list[Pair]) -> None:
        if not pairs:
            return
        self.pairs += pairs
        ends = np.array([pair[:2] for pair in pairs]).T
        if self.across:
            self._wanting[ends] = False
            return
        self.clusters = joined(len(self.clusters), *self.clusters[ends])[self.clusters]

    def _members(self, images: list[int]) -> Integers:
        """The first few members of each of these images' clusters, in ascending order."""
        members = np.flatnonzero(np.isin(self.clusters, self.clusters[images]))
        members = members[np.argsort(self.clusters[members], kind="stable")]
        clusters = self.clusters[members]
        return np.sort(members[np.arange(len(members)) - np.searchsorted(clusters, clusters) < _ASKERS])
