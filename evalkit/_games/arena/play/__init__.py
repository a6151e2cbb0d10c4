"""The one loop that plays games, and the players who enter it."""
