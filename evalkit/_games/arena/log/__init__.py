"""The game log: writing it, reading it and holding it to the rules."""
