"""Reading the feed, and what can be said of an event that the inbox lacks."""
