import polars as pl
import pytest

import coterie
from coterie.datasets import make_customers


@pytest.fixture(scope="module")
def model():
    return coterie.segment(make_customers(300), 3, "kmeans").model


@pytest.mark.parametrize("name", ["age", "channel"])
def test_assign_rejects_all_missing_column_but_accepts_missing_cell(model, name):
    table = make_customers(50, 1).with_columns(pl.when(False).then(name))
    with pytest.raises(coterie.InputError, match=f"'{name}' is blank in every row"):
        model.assign(table)
    assert len(model.assign(table.head(1).with_columns(channel=pl.lit("Web")))) == 1


def test_assign_warns_about_values_outside_fitted_range(model):
    with pytest.warns(UserWarning, match="basket_value: 50 of 50 values .* Check its units"):
        model.assign(make_customers(50, 1).with_columns(pl.col("basket_value") * 100))
