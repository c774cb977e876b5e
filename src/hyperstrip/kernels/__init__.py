"""Fused kernels, and the one place that picks a kernel or the formula for a call."""
