"""The real functions on moto, in one process."""
