"""The command line. Modules here import the library inside their commands, to start quickly."""
