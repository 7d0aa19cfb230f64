"""Cell suppression for the table of segments by RFM groups, whose margins are published."""

import numpy as np
import polars as pl

from coterie.privacy import MIN_GROUP_SIZE

RESIDUAL_TOLERANCE = 1e-6


def find_withheld_groups(cells: pl.DataFrame) -> tuple[list[int], list[str]]:
    """Return the segments and the RFM groups whose statistics must not be published.

    Those of fewer than `MIN_GROUP_SIZE` customers are withheld. So are the smallest other groups,
    until no sum or difference of published totals covers just an undersized set of those customers
    (complementary suppression; Cox, 1980).

    Parameters
    ----------
    cells : DataFrame
        The `size` of each combination of `segment` and `rfm_group`, possibly over several rows.
    """
    cells = cells.group_by("segment", "rfm_group").agg(pl.sum("size"))
    is_small = pl.col("size").sum().over("segment") < MIN_GROUP_SIZE
    withheld_segments = cells.filter(is_small)["segment"].unique().sort().to_list()
    if cells.filter(is_small)["size"].sum() < MIN_GROUP_SIZE:  # They are excluded from every total.
        cells = cells.filter(~is_small)
    sizes, segments, groups = (cells[name].to_numpy() for name in ("size", "segment", "rfm_group"))

    groups_by_size = sorted(set(groups), key=lambda group: (sizes[groups == group].sum(), group))
    small_groups = [
        group for group in groups_by_size if sizes[groups == group].sum() < MIN_GROUP_SIZE
    ]
    candidate_sets = [groups == group for group in small_groups] + [np.isin(groups, small_groups)]
    candidate_sets += [segments == segment_id for segment_id in withheld_segments]
    protected_sets = [
        members for members in candidate_sets if 0 < sizes[members].sum() < MIN_GROUP_SIZE
    ]
    published_sets = [np.ones(len(cells), bool)]
    published_sets += [
        segments == segment_id for segment_id in set(segments) - set(withheld_segments)
    ]

    # A sum over a set of cells is disclosed if the set's indicator vector lies in the span of the
    # published sets' indicator vectors, that is, if its least-squares residual is zero.
    withheld_count = len(small_groups)
    while protected_sets and withheld_count < len(groups_by_size):
        totals = np.array(
            [*published_sets, *(groups == group for group in groups_by_size[withheld_count:])],
            float,
        ).T
        targets = np.array(protected_sets, float).T
        residuals = totals @ np.linalg.lstsq(totals, targets)[0] - targets
        if np.abs(residuals).max(0).min() > RESIDUAL_TOLERANCE:
            break
        withheld_count += 1
    return withheld_segments, groups_by_size[:withheld_count]
