"""AWS clients, and the services other than the table and the bucket."""
