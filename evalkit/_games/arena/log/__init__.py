"""The game log: writing it, reading it, and validating it against the game's rules."""
