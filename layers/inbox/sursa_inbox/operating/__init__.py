"""What an operator's commands do to the table."""
