"""Information-set Monte Carlo search: the players, two searches, and the playouts they use."""
