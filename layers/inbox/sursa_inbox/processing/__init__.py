"""The processor: a pass over an object's new events, a pass over a consumer's due lanes, and their one step."""
