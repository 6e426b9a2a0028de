"""The only place with boto3."""
