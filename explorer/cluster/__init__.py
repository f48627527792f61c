"""Hands whole pieces of work to Dask workers, one for each GPU. Only the coordinator writes."""
