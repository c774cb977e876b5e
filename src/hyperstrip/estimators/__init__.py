"""Small networks of strips: fitting them on the engine, and reading them as rules."""
