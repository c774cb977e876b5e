"""Turns a user's activation into a program for the compiled engine, where that is faithful."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from hyperstrip.activations import Activation, cone_record
from hyperstrip.kernels.matmul import aligned, padded
from hyperstrip.training.randomness import seeded
from hyperstrip.training.runners.compiled import activate
from hyperstrip.training.runners.compiled.activate import BODIES, CURVE

_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class _Term:
    """An expression in the activation's input."""

    code: int
    operands: tuple["_Term", ...] = ()
    constant: float = 0.0

    def __add__(self, other: Any) -> "_Term":
        return _term(activate.ADD, self, other)

    def __mul__(self, other: Any) -> "_Term":
        return self if other == 1 else _term(activate.MULTIPLY, self, other)

    def __neg__(self) -> "_Term":
        return self * -1

    __radd__, __rmul__ = __add__, __mul__


_INPUT = _Term(activate.CONSTANT, (), math.nan)


def _term(code: int, *operands: Any, constant: float = 0.0) -> _Term:
    terms = (
        one if isinstance(one, _Term) else _Term(activate.CONSTANT, (), float(one))
        for one in operands
    )
    return _Term(code, tuple(terms), constant)


def _body(name: str) -> Callable[[Any], _Term]:
    return lambda a: _term(BODIES.index(name), a)


def _operation(code: int) -> Callable[..., _Term]:
    return lambda *operands: _term(code, *operands)


_exp, _log, _abs, _tanh = map(_body, ("exponential", "logarithm", "absolute", "tanh"))
_divide, _less, _where = map(_operation, (activate.DIVIDE, activate.LESS, activate.WHERE))


def _power(a: _Term, e: float) -> _Term:
    if e < 0:
        return _divide(1, _power(a, -e))
    if e in range(1, 9):
        return math.prod([a] * int(e - 1), start=a)
    return -_term(BODIES.index("parameterized_cone"), a, constant=e)  # which is 0 − |a − 0|^e


def _maximum(a: Any, b: Any) -> _Term:
    """At a tie, torch gives each side half of the gradient."""
    return _where(_less(a, b), b, _where(_less(b, a), a, (a + b) * 0.5))


def _clamp(a: _Term, low: Any = None, high: Any = None) -> _Term:
    a = a if low is None else _where(_less(low, a), a, low)
    return a if high is None else _where(_less(a, high), a, high)


_RULES: dict[str, Callable[..., Any]] = {
    **{name: _body(name) for name in ("relu", "silu", "mish", "sigmoid", "gelu")},
    **{"exp": _exp, "log": _log, "abs": _abs, "tanh": _tanh, "div": _divide, "where": _where},
    **{"sin": _body("sine"), "cos": _body("cosine"), "lt": _less, "pow": _power},
    **{"maximum": _maximum, "clamp": _clamp, "clamp_min": _clamp},
    **dict.fromkeys(("clone", "_to_copy"), lambda a, **_: a),
    "zeros_like": lambda a, **_: _Term(activate.CONSTANT),
    "ones_like": lambda a, **_: _Term(activate.CONSTANT, (), 1.0),
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a + b * -alpha,
    "rsub": lambda a, b, alpha=1: b + a * -alpha,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "reciprocal": lambda a: _power(a, -1),
    "sqrt": lambda a: _power(a, 0.5),
    "rsqrt": lambda a: _power(a, -0.5),
    "log1p": lambda a: _log(a + 1),
    "expm1": lambda a: _exp(a) + -1,
    "erf": lambda a: _body("normal_cdf")(a * math.sqrt(2)) * 2 + -1,
    "gt": lambda a, b: _less(b, a),
    "ge": lambda a, b: -_less(a, b) + 1,
    "le": lambda a, b: -_less(b, a) + 1,
    "minimum": lambda a, b: -_maximum(-a, -b),
    "clamp_max": lambda a, high: _clamp(a, None, high),
    "hardtanh": lambda a, low=-1, high=1: _clamp(a, low, high),
    "leaky_relu": lambda a, slope=0.01: _where(_less(0, a), a, a * slope),
    "elu": lambda a, alpha=1, scale=1: _where(_less(0, a), a, _body("elu")(a) * alpha) * scale,
    "softplus": lambda a, beta=1, _=20: (
        _maximum(a, 0) + _log(_exp(_abs(a) * -beta) + 1) * (1 / beta)
    ),
}


class _Tracer(TorchDispatchMode):
    """Gives each tensor that derives from the input its term, and raises at what has no rule."""

    def __init__(self, z: Tensor) -> None:
        super().__init__()
        self.terms = {z: _INPUT}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes over a second

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = kwargs or {}
        if not any(isinstance(a, Tensor) and a in self.terms for a in (*args, *named.values())):
            return func(*args, **named)
        rule = _RULES[func.overloadpacket.__name__.removesuffix("_")]
        term = rule(*map(self._operand, args), **{k: self._operand(v) for k, v in named.items()})
        self.terms[result := func(*args, **named)] = term
        return result

    def _operand(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return self.terms[value] if value in self.terms else value.item()


def curve_of(activation: Activation, width: int) -> np.ndarray | None:
    """The activation as one `CURVE`, or None if only torch can compute it."""
    if activation.body:
        curve = np.zeros((), CURVE)
        curve["code"] = BODIES.index(activation.body)
        return curve
    try:
        with seeded(0, _CPU), _CPU, torch.inference_mode(False):
            layer = activation()
            if list(layer.parameters()) or cone_record(layer):
                return None
            curve = _traced(layer.train(), 2, width)
            # A second look finds an activation that changes with the mode, the rows or time.
            is_fixed = curve == _traced(layer.eval(), 3, width)
            return curve if is_fixed and curve["steps"] and _agrees(curve, layer, width) else None
    except Exception:  # torch will run it, or report its error
        return None


def _traced(layer: nn.Module, rows: int, width: int) -> np.ndarray:
    z, curve = torch.zeros(rows, width), np.zeros((), CURVE)
    with torch.no_grad(), _Tracer(z) as tracer:
        result = layer(z)
    _write(tracer.terms[result], curve, {_INPUT: 0})
    return curve


def _write(term: _Term, curve: np.ndarray, registers: dict[_Term, int]) -> int:
    """Append the steps that `term` still needs, and return its register. Too many raise."""
    if term not in registers:
        operands = [_write(operand, curve, registers) for operand in term.operands]
        step = int(curve["steps"])
        curve["program"][step, : 1 + len(operands)] = term.code, *operands
        curve["constants"][step] = term.constant
        curve["steps"] = registers[term] = step + 1
    return registers[term]


def _agrees(curve: np.ndarray, layer: nn.Module, width: int) -> bool:
    """Values and gradients against torch's: near zero, at likely kinks, and far out."""
    sizes = np.r_[np.geomspace(1e-6, 60, 400), np.arange(0, 8, 0.25)]
    points = np.resize(np.r_[sizes, -sizes], (math.ceil(2 * len(sizes) / width), width))
    z = torch.tensor(points, dtype=torch.float32, requires_grad=True)
    # Of both signs and many sizes, since a custom backward may clip them.
    upstream = torch.randn(z.shape) * 10 ** torch.empty(z.shape).uniform_(-4, 2)
    with torch.enable_grad():
        expected = layer(z.clone())
        (gradient,) = torch.autograd.grad(expected, z, upstream)
    block = aligned(3, padded(z.numel()))
    block[0, : z.numel()] = points.ravel()
    activate.run_curve(curve[None], block, aligned(activate.REGISTERS))
    found = torch.from_numpy(block[1:, : z.numel()]).reshape(2, *z.shape)
    wanted = torch.stack([expected.detach(), gradient / upstream])
    return torch.allclose(found, wanted, rtol=1e-4, atol=1e-5)
