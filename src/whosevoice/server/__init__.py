"""The web page and the HTTP API: they parse, call the public API, and present."""
