"""Playing games, logging them, and what a log says."""
