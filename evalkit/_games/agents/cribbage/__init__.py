"""Fixed players of cribbage, and a thrower and a pegger as one player."""
