"""The real functions on stand-ins for AWS, in one process."""
