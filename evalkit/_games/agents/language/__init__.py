"""A language model as a player: the endpoint that serves it, and the talk with it."""
