"""One module for each kind of figure. Its `charts` gives those that some findings call for."""
