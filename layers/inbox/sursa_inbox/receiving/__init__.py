"""Taking deliveries."""
