"""Generated customers that resemble a shop's export, for the demo and for examples."""

from datetime import date

import numpy as np
import polars as pl

EXPORT_DATE = date(2026, 6, 30)
CHANNELS = ["App", "Web", "Store", "Phone"]
REGIONS = ["North", "South", "East", "West", "Central"]
MISSING_FRACTIONS = {"age": 0.04, "region": 0.02}

# For each group: share, age, orders per year, basket value, recency in days, discount, churn rate.
_GROUP_PARAMETERS = np.array(
    [
        [0.34, 44, 3, 38, 170, 0.08, 0.46],  # Lapsing customers
        [0.27, 27, 16, 24, 16, 0.33, 0.19],  # Young discount buyers
        [0.25, 62, 9, 62, 35, 0.05, 0.10],  # Older store customers
        [0.14, 41, 27, 140, 8, 0.04, 0.04],  # High spenders
    ]
)
_CHANNEL_SHARES = np.array(
    [[0.1, 0.7, 0.15, 0.05], [0.8, 0.15, 0.05, 0], [0.03, 0.12, 0.7, 0.15], [0.4, 0.4, 0.2, 0]]
)


def make_customers(row_count: int = 5000, seed: int = 0) -> pl.DataFrame:
    """Generate customers from four groups, with skewed amounts, dates and missing values.

    No column holds the group.

    Examples
    --------
    >>> make_customers(100).shape
    (100, 9)
    """
    rng = np.random.default_rng(seed)
    groups = rng.choice(len(_GROUP_PARAMETERS), row_count, p=_GROUP_PARAMETERS[:, 0])
    _, age, orders, basket_value, recency, discount, churn_rate = _GROUP_PARAMETERS[groups].T
    channels = (rng.random((row_count, 1)) > _CHANNEL_SHARES.cumsum(1)[groups, :-1]).sum(1)
    days_since_order = rng.lognormal(np.log(recency), 0.5, row_count).astype("timedelta64[D]")
    table = pl.DataFrame(
        {
            "customer_id": pl.int_range(1, row_count + 1, eager=True).cast(pl.String).str.zfill(7),
            "age": rng.normal(age, 0.14 * age).clip(18, 95).astype(int),
            "region": pl.Series(REGIONS).gather(rng.integers(len(REGIONS), size=row_count)),
            "channel": pl.Series(CHANNELS).gather(channels),
            "last_order": np.datetime64(EXPORT_DATE) - days_since_order,
            "orders": 1 + rng.poisson(orders - 1),
            "basket_value": rng.lognormal(np.log(basket_value), 0.3, row_count).round(2),
            "discount_share": rng.beta(30 * discount, 30 * (1 - discount)).round(2),
            "churned": np.where(rng.random(row_count) < churn_rate, "Yes", "No"),
        }
    )
    return table.with_columns(
        pl.when(pl.Series(rng.random(row_count) > fraction)).then(name)
        for name, fraction in MISSING_FRACTIONS.items()
    )
