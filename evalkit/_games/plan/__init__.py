"""The keys of a plan that depend on its game."""
