"""A person as a player, through a page on this machine."""
