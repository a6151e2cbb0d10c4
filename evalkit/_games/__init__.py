"""Everything about games. It plugs into the core, which never imports it."""
