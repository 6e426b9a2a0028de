"""The processor. `loop.py` hands the scheduler's instructions to threads, and the other files carry them out."""
