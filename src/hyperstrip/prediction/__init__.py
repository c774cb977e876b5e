"""A trained network with its encoder: it predicts, saves and loads without the engine."""
