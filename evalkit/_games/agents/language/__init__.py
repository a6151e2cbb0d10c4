"""A language model as a player: its HTTP endpoint, its prompts and its memory."""
