"""The ways to train a stack of trials. `plain` defines the result, and the others match it."""
