"""Recovering from the feed what deliveries missed."""
