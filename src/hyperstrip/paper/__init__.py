"""The paper: its protocols, its claims and its figures."""
