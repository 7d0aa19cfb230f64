"""The warm start of any method that can be initialized from labels."""

from collections.abc import Callable

import numpy as np

from coterie.array_types import IntArray
from coterie.blocks.block import Block
from coterie.methods.base import NOISE, Predictor, WarmStart
from coterie.privacy import MIN_GROUP_SIZE

MIN_NOVEL_SHARE = 0.025  # From this share of all rows, the novel rows may be a cluster.
MIN_NOVEL_MAJORITY = 0.6  # A segment with a greater fraction of novel rows is a new one.


def refit_surviving_clusters(
    start: WarmStart, block: Block, fit_from_labels: Callable[[Block, IntArray, int], Predictor]
) -> Predictor | None:
    """Refit the clusters of `start` that still have rows, and add one if the novel rows form one.

    `fit_from_labels(rows, labels, k)` must fit all of `block`, initialized from the `labels` of its
    subset `rows`. Returns None if no cluster survives.
    """

    def fit_segments(labels: IntArray, segment_ids: list[int]) -> Predictor:
        predictor = fit_from_labels(block[labels >= 0], labels[labels >= 0], len(segment_ids))
        return predictor.renumber_segments(dict(enumerate(segment_ids, 1)))

    old_ids = start.predictor.segments
    old_labels, sizes = np.unique(start.labels[~start.is_novel], return_counts=True)
    surviving_labels = [
        label
        for label in old_labels[sizes >= MIN_GROUP_SIZE].tolist()
        if old_ids[label] in start.surviving_ids
    ]
    if not surviving_labels:
        return None
    new_label_by_old = np.full(len(old_ids), -1)
    new_label_by_old[surviving_labels] = range(len(surviving_labels))
    labels = new_label_by_old[start.labels]
    segment_ids = [old_ids[label] for label in surviving_labels]

    if start.is_novel.mean() >= MIN_NOVEL_SHARE and start.is_novel.sum() >= MIN_GROUP_SIZE:
        novel_id, novel_label = max(old_ids) + 1, len(surviving_labels)
        extended = fit_segments(
            np.where(start.is_novel, novel_label, labels), [*segment_ids, novel_id]
        )
        if novel_id in find_novel_segments(start, extended.predict(block).segments):
            return extended
    return fit_segments(labels, segment_ids)


def find_novel_segments(start: WarmStart, new_segments: IntArray) -> list[int]:
    """Return the ids in `new_segments` (n,) whose rows are mostly novel in `start`."""
    novel_counts = np.bincount(new_segments, start.is_novel)
    is_novel = novel_counts > MIN_NOVEL_MAJORITY * np.bincount(new_segments)
    return [segment_id for segment_id in np.flatnonzero(is_novel).tolist() if segment_id != NOISE]
