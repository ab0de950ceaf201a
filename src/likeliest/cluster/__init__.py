"""More than one machine, on Dask. Each worker reads its own files."""
