"""Many trials of a built-in model as one torch computation, on any device."""
