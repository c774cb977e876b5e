"""`convert` and `diagnose`, on one way of finding a model's activations."""
