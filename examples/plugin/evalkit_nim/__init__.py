"""A game, a trainer and a measure for evalkit, from a package of their own."""
