"""Many machines, through Dask: lazy `arrays`, and a `batch` of files or one `image` in blocks."""
