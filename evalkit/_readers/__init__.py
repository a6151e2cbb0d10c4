"""Tables and training logs as people really save them."""
