"""The release. It stands apart so that any module can read it without a circle of imports."""

__version__ = "0.1.0"
