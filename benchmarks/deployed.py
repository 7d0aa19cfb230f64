"""The usual deployment: a pickled scikit-learn pipeline, and pandas around it.

It is the baseline for using a model. Run it as `python benchmarks/deployed.py JOB ARGUMENTS`.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def fit_pipeline(table, k, init="k-means++"):
    """Return the fitted pipeline, its segment names and the baseline table."""
    from sklearn.cluster import KMeans
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    transformer = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    pipeline = make_pipeline(transformer, KMeans(k, init=init, n_init=1, random_state=0)).fit(table)
    names = {segment: f"Segment {segment}" for segment in range(k)}
    return {"pipeline": pipeline, "names": names, "reference": table.head(10_000)}


def assign_segments(model, table):
    segments = pd.Series(model["pipeline"].predict(table))
    return pd.DataFrame({"segment": segments, "name": segments.map(model["names"])})


def refresh_model(model, table, previous, refit):
    """Return each column's population stability index, the profiles and the migration counts."""
    drift = {name: _compute_psi(model["reference"][name], table[name]) for name in table}
    if refit:
        model = fit_pipeline(table, len(model["names"]), model["pipeline"][-1].cluster_centers_)
    assigned = assign_segments(model, table)
    by_segment, numbers = table.groupby(assigned["segment"]), table.select_dtypes("number").columns
    profile = [by_segment[numbers].agg(["mean", "median"])]
    profile += [by_segment[name].value_counts(True) for name in table.columns.difference(numbers)]
    both = previous.merge(assigned, "outer", left_index=True, right_index=True)
    return assigned, drift, profile, pd.crosstab(both["segment_x"], both["segment_y"])


def _compute_psi(before, after):
    if pd.api.types.is_numeric_dtype(before):
        edges = [-np.inf, *before.quantile(np.arange(1, 10) / 10).unique(), np.inf]
        before, after = pd.cut(before, edges), pd.cut(after, edges)
    old, new = before.value_counts(True).align(after.value_counts(True), fill_value=0)
    return ((new - old) * np.log((new + 1e-4) / (old + 1e-4))).sum()


def build_query(model, table):
    """Return SQL for the nearest center, with no handling of nulls, spelling or quoting."""
    transformer, centers = model["pipeline"][0], model["pipeline"][-1].cluster_centers_
    (_, numbers, names), *rest = transformer.transformers_
    scaled = zip(names, numbers[0].statistics_, numbers[1].mean_, numbers[1].scale_, strict=True)
    terms = ["(COALESCE({}, {:e}) - {:e}) / {:e}".format(*parameters) for parameters in scaled]
    for _, encoder, _ in rest:
        for name, levels in zip(encoder.feature_names_in_, encoder.categories_, strict=True):
            terms += [f"CAST({name} = '{level}' AS INT)" for level in levels]
    costs = (
        " + ".join(f"POWER({term} - {x:e}, 2)" for term, x in zip(terms, center, strict=True))
        for center in centers
    )
    scored = f"SELECT *, [{', '.join(costs)}] AS costs FROM {table}"
    return (
        f"SELECT * EXCLUDE costs, LIST_POSITION(costs, LIST_MIN(costs)) AS segment FROM ({scored})"
    )


def inspect_table(file):
    table = pd.read_csv(file)
    return table.describe(include="all"), table.dtypes, table.isna().sum(), table.nunique()


if __name__ == "__main__":
    job, file, *arguments = sys.argv[1:]
    if job == "inspect":
        print(*inspect_table(file), sep="\n")
        sys.exit()
    model = pickle.loads(Path(file).read_bytes())
    if job == "assign":
        assign_segments(model, pd.read_csv(arguments[0])).to_csv(arguments[1])
    elif job == "edit":
        model["names"][2] = "Loyal"
        Path(arguments[0]).write_bytes(pickle.dumps(model))
    else:
        print(build_query(model, arguments[0]))
