"""The files of one paper that reports several studies."""
