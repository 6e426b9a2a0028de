"""The command line, the local stack and a simulated Sursa. None of it is deployed."""
