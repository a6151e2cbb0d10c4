"""One module for each trainer's logs, with a line in `formats.LOG_FORMATS`."""
