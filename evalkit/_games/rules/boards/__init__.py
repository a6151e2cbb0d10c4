"""Board games with nothing hidden: Four in a Row, Othello on 6 × 6, and CircleCat."""
