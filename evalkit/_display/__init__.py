"""Tables, numbers and text as people read them, and escaping for each format."""
