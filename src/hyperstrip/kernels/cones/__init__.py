"""The three cones on PyTorch tensors. `dispatch` picks one of three ways for each call.

`traceable` is the formula under automatic differentiation, and defines the result. `native` is a
few of torch's operations, for small tensors. `fused` runs the kernels of `cpu` or `cuda`.
"""
