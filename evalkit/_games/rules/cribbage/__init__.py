"""Two-player cribbage: the full game, and the throw and the pegging by themselves."""
