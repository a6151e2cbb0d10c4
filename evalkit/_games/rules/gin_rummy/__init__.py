"""Gin Rummy by RLCard's rules: melds, the rules on one row, and the batched game."""
