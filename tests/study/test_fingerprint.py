import copy
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn

import hyperstrip as hs
from hyperstrip.activations import import_named, working_folder_importable
from hyperstrip.study.execution.fingerprint import Fingerprint
from hyperstrip.study.execution.user_code import is_own_file

CELLS = {
    "constant": "def f(z): return z * {}",
    "default": "def f(z, k={}): return z * k",
    "keyword": "def f(z, *, k={}): return z * k",
    "global": "K = {}\ndef f(z): return z * K",
    "config": "C = dict(k=[{}], s={{'a', 'b'}})\ndef f(z): return z * C['k'][0]",
    "helper": "def g(z): return z * {}\ndef f(z): return [g(v) for v in z]",
    "closure": "def make(k): return lambda z: z * k\nf = make({})",
    "recursion": "def f(z): return f(z - {}) if z else z",
    "tensor": "K = torch.tensor({}, dtype=torch.bfloat16)\ndef f(z): return z * K",
    "array": "K = np.full(5000, 1); K[2500] = {}\ndef f(z): return z * K",
    "frame": "K = pd.DataFrame(dict(a=[{}], b=['x']))\ndef f(z): return z * K.a",
    "partial": "f = functools.partial(nn.Softplus, beta={})",
    "wrapped": "f = functools.update_wrapper(functools.partial(torch.clamp, min={}), torch.clamp)",
    "numba": "import numba\n@numba.njit\ndef g(): return {}\ndef f(z): return z * g()",
    "instance": "f = nn.LeakyReLU({})",
    "method": "class f(nn.Module):\n def forward(self, z): return super().forward(z) * {}",
    "base": "class B(nn.Module):\n k = {}\nclass f(B): pass",
    "static": "class f:\n @staticmethod\n def g(z): return z * {}",
    "property": "class f:\n @property\n def k(self): return {}",
    "decorated": "@torch.no_grad()\ndef f(z): return z * {}",
    "cached": "@functools.cache\ndef g(): return {}\ndef f(z): return z * g()",
    "dataclass": "@dataclasses.dataclass\nclass C:\n k: int\nc = C({})\ndef f(z): return z * c.k",
    "autograd": "class G(torch.autograd.Function):\n @staticmethod\n"
    " def backward(ctx, g): return g * {}\nf = G.apply",
    "unpicklable": "L = threading.Lock()\ndef f(z):\n with L: return z * {}",
}
IMPORTS = (
    "import dataclasses, functools, threading, numpy as np, pandas as pd, torch, torch.nn as nn"
)


def in_notebook(cell):
    scope = {"__name__": "__main__"}
    exec(compile(f"{IMPORTS}\n{cell}", "<cell>", "exec"), scope)
    return Fingerprint(scope["f"]).digest


def in_files(spec):
    with working_folder_importable():
        return Fingerprint(import_named(spec)).digest


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_an_edit_in_a_notebook_is_noticed_and_running_the_cell_again_is_not(cell):
    assert in_notebook(cell.format(2)) == in_notebook(cell.format(2)) != in_notebook(cell.format(3))


def test_comments_docstrings_and_the_rest_of_the_script_do_not_count():
    edited = 'seeds = 20\n\ndef f(z):\n    """Doubles."""\n    # twice\n    return z * 2'
    assert in_notebook("seeds = 10\ndef f(z): return z * 2") == in_notebook(edited)


@pytest.mark.parametrize(
    "source",
    [
        "from parts.blocks import g\ndef f(z): return g(z)",
        "import parts.blocks\ndef f(z): return parts.blocks.g(z)",
        "def f(z):\n    from parts import blocks\n    return blocks.g(z)",
        "def f(z):\n    import scipy, parts.blocks\n    return parts.blocks.g(z)",
    ],
)
def test_an_edit_in_an_imported_file_is_noticed(write_module, source):
    write_module("net", source)
    write_module("parts/blocks", "def g(z):\n    from .sizes import K\n    return z * K")
    digests = []
    for k in (2, 2, 3):
        write_module("parts/sizes", f"K = {k}")
        digests.append(in_files("net:f"))
    assert digests[0] == digests[1] != digests[2]


def test_using_a_class_does_not_change_it():
    class Scaled(nn.Module):
        def forward(self, z):
            return 2 * z

    before = Fingerprint(Scaled).digest
    copy.deepcopy(Scaled())(torch.ones(2))
    assert Fingerprint(Scaled).digest == before


def test_library_functions_differ():
    sources = [torch.sin, torch.cos, nn.PReLU, nn.functional.softplus, torch.Tensor.sin]
    sources += [torch.Tensor.cos, partial(torch.clamp, min=0), partial(torch.clamp, max=0)]
    assert len({Fingerprint(source).digest for source in sources}) == len(sources)


@pytest.mark.slow
def test_another_process_agrees(write_module):
    cells = [cell.format(2).replace("f(", f"f{n}(") for n, cell in enumerate(CELLS.values())]
    write_module("net", "\n".join([IMPORTS, *cells, "import net\ndef whole(): return net"]))
    script = "import net, hyperstrip.study.execution.fingerprint as f;"
    script += "print(f.Fingerprint(net.whole).digest)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == in_files("net:whole")


def test_no_file_of_the_package_counts_as_the_users():
    assert not any(is_own_file(str(path)) for path in Path(hs.__file__).parent.rglob("*.py"))
    assert is_own_file(__file__)
