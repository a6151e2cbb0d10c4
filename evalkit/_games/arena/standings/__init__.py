"""From a game log to standings."""
