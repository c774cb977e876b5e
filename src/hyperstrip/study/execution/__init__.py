"""Training stacks of trials, on this machine or on a cluster."""
