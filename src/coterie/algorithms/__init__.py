"""The clustering algorithms, as plain functions with immutable results.

Array shapes in this package use n for the row count, p for the numeric columns, q for the
categorical columns and k for the clusters.
"""
