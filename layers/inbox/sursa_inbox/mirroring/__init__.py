"""Keeping mirrors true where no event reaches them."""
