"""What a mirror holds, and how that is compared with Sursa."""
