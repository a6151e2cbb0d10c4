"""The games in the runner: built-in algorithms, fixed players, measures and round robins."""
