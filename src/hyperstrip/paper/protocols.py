"""The paper's three protocols, as settings of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hyperstrip.text import listed

TABLES = "tables"
"""The folder of the fourth claim's suite, inside the study's."""
TABLE_WIDTHS = [1, 2, 4, 8, 16]


@dataclass(frozen=True)
class Protocol:
    data: str
    settings: dict[str, Any]
    first_table: int | None = None
    """The paper has three numbered tables for this protocol, one for each width."""

    def departures(self, settings: Mapping[str, Any]) -> list[str]:
        """How a study falls short of the protocol or differs from it. More seeds are neither."""
        full, found = self.settings, []
        if left_out := [
            name for name in full["activations"] if name not in settings["activations"]
        ]:
            found.append(f"no {', '.join(left_out)}")
        if settings["seeds"] < full["seeds"]:
            found.append(f"seeds: {settings['seeds']} of {full['seeds']}")
        if settings["epochs"] != full["epochs"]:
            found.append(f"epochs: {settings['epochs']} in place of {full['epochs']}")
        for name, label in (("widths", "widths"), ("lr", "learning rate")):
            if sorted(settings[name]) != full[name]:
                used, stated = (listed(f"{n:g}" for n in own[name]) for own in (settings, full))
                found.append(f"{label}: {used} in place of {stated}")
        return found


_MAIN = {
    "activations": [
        *("cone", "parabolic_cone", "parameterized_cone", "relu", "leaky_relu", "gelu", "silu"),
        *("mish", "elu", "selu", "sigmoid", "tanh", "identity", "abs"),
    ],
    "widths": [10, 32, 64],
    "lr": [1e-4],
    "seeds": 6,  # the paper has five, which are too few for a verdict
    "epochs": 30,
    "batch_size": 64,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "schedule": "constant",
    "early_stopping": False,
    "init": "glorot",
}
_WIDE = _MAIN | {"widths": [512], "lr": [1e-3], "epochs": 50, "dropout": 0.5}

PROTOCOLS = {
    "cifar10": Protocol("cifar10", _MAIN, first_table=2),
    "imagenette": Protocol("imagenette", _MAIN, first_table=5),
    "appendix": Protocol("cifar10", _WIDE),
}
