#: The minor version is the newest stored format, and rises with it.
VERSION = "0.3.0"
