"""Consumers without their code: their limits, their state and their deploys."""
