"""Pre-registered statistical evaluation of game-playing agents."""
