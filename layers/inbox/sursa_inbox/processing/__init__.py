"""What the processor does on one object."""
