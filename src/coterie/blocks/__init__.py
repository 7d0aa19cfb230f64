"""Row storage (memory, disk or Dask) behind `map` and `reduce`, and the thread pool."""
