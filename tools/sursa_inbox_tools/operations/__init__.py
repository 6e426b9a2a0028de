"""The operator's jobs. They return values and report progress through a callback; none prints or asks."""
