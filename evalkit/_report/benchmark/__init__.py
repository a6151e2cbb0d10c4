"""The figures and tables of all arms side by side: a module for each kind."""
