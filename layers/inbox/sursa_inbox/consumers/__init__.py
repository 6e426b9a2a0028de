"""The user's consumers: declaring, loading and calling them."""
