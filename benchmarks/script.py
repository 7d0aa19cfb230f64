"""The usual script: what analysts write today, and the baseline for quality and for speed.

Run it as `python benchmarks/script.py TABLE.csv LABELS.csv`.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler


def run_usual_script(table: pd.DataFrame, k: int | None = None, seed: int = 0) -> np.ndarray:
    """Return each row's k-means label. The default `k` has the best silhouette from 2 to 10."""
    numbers = table.select_dtypes("number")
    categories = table.drop(columns=numbers.columns)
    parts = []
    if numbers.shape[1]:
        parts.append(StandardScaler().fit_transform(numbers.fillna(numbers.median())))
    if categories.shape[1]:
        parts.append(pd.get_dummies(categories).to_numpy(float))
    rows = np.hstack(parts)

    def fit_kmeans(count: int) -> np.ndarray:
        return KMeans(count, n_init=10, random_state=seed).fit_predict(rows)

    def score_labels(labels: np.ndarray) -> float:
        return silhouette_score(rows, labels, sample_size=min(len(rows), 10_000), random_state=seed)

    return fit_kmeans(k) if k else max(map(fit_kmeans, range(2, 11)), key=score_labels)


if __name__ == "__main__":
    source, target = sys.argv[1:]
    pd.DataFrame({"segment": run_usual_script(pd.read_csv(source))}).to_csv(target, index=False)
