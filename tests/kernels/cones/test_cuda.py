"""The Triton kernels: under the interpreter, through the compiler, and on a GPU if there is one."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import hyperstrip as hs

pytestmark = pytest.mark.slow

TYPES = {torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32"}
TYPES |= {torch.float64: "fp64", torch.uint8: "u8"}


@pytest.fixture(autouse=True)
def _triton(require):
    require(find_spec("triton"), "Triton")


def test_values_and_autograd_under_the_interpreter():
    files = [Path(__file__).with_name(name) for name in ("test_values.py", "test_autograd.py")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


def test_the_kernels_stand_aside_where_triton_cannot_build_its_launcher(monkeypatch):
    from hyperstrip.kernels.cones import cuda

    class WithoutHeaders:
        @property
        def active(self):
            raise subprocess.CalledProcessError(1, "gcc")

    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(cuda, "driver", SimpleNamespace(active=object()))
    assert cuda.supports(torch.device("cuda"), torch.float32)
    monkeypatch.setattr(cuda, "driver", WithoutHeaders())
    assert not cuda.supports(torch.device("cuda"), torch.float32)


def compile_for_h100(kernel, arguments):
    """The PTX, specialized as a launch would: on alignment, on None and on integers equal to 1."""
    import triton
    from triton.backends.compiler import GPUTarget

    signature, constants, hints = {}, {}, {}
    for parameter, value in zip(kernel.params, arguments, strict=True):
        is_tensor = isinstance(value, torch.Tensor)
        if not is_tensor and (parameter.is_constexpr or value in (None, 1)):
            signature[parameter.name], constants[parameter.name] = "constexpr", value
            continue
        integer = "i32" if not is_tensor and value < 2**31 else "i64"
        signature[parameter.name] = f"*{TYPES[value.dtype]}" if is_tensor else integer
        if is_tensor or value % 16 == 0:
            hints[parameter.num,] = [["tt.divisibility", 16]]
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    return triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 8}).asm["ptx"]


@pytest.mark.parametrize(
    ("dtype", "shape", "channels"),
    [
        (torch.bfloat16, (2**26, 64), 1),
        (torch.float16, (4096, 64), 64),
        (torch.float32, (8, 64, 256), 64),
        (torch.float64, (8, 64, 256), 1),
    ],
    ids=str,
)
def test_kernels_compile_to_wide_loads_without_atomics(monkeypatch, dtype, shape, channels):
    from hyperstrip.kernels.cones import cuda

    programs = []
    monkeypatch.setattr(
        cuda, "_launch", lambda kernel, _, *rest: programs.append(compile_for_h100(kernel, rest))
    )
    z = torch.empty(shape, dtype=dtype, device="meta")
    bits = z.new_empty(1, dtype=torch.uint8)
    vectors = [z.new_empty(channels, dtype=torch.promote_types(dtype, torch.float32))] * 3
    inner = z.stride(1) if channels > 1 else z.numel()
    cuda.cone_forward(z, z, bits)
    cuda.cone_forward(z, z, None)
    cuda.cone_backward(z, bits, z)
    cuda.parabolic_forward(z, z)
    cuda.parabolic_backward(z, z, z)
    cuda.parameterized_forward(z, z, vectors, inner)
    cuda.parameterized_backward(z, z, z, vectors, inner)
    assert len(programs) == 7
    for ptx in programs:
        assert "ld.global.v4.b32" in ptx or "ld.global.v2.b64" in ptx
        assert "atom." not in ptx


FAR_OFFSETS = """
import torch, triton, triton.language as tl
from hyperstrip.kernels.cones.cuda_kernels import _span

@triton.jit
def offsets_of_a_late_program(out):
    tl.store(out + tl.arange(0, 2048), _span(tl.program_id(0) + 2**20, 2048))

out = torch.zeros(2048, dtype=torch.int64)
offsets_of_a_late_program[(1,)](out)
assert torch.equal(out, 2**31 + torch.arange(2048))
"""


def test_offsets_do_not_wrap_at_2_to_the_31(tmp_path):
    script = tmp_path / "far.py"
    script.write_text(FAR_OFFSETS)
    subprocess.run([sys.executable, script], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.gpu
@pytest.mark.parametrize("layer", [hs.Cone, hs.ParabolicCone, hs.ParameterizedCone])
def test_beyond_2_to_the_31_elements(layer):
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("needs 20 GiB of GPU memory")
    z = torch.zeros(2**31 + 8, dtype=torch.bfloat16, device="cuda")
    z[-1] = 3
    y = layer().cuda()(z.requires_grad_())
    (by_z,) = torch.autograd.grad(y, z, torch.ones_like(y))
    expected = (-3, -4) if layer is hs.ParabolicCone else (-1, -1)
    assert (y[-1].item(), by_z[-1].item()) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("layer", [hs.Cone, hs.ParabolicCone, hs.ParameterizedCone])
def test_on_a_gpu_other_than_the_current_one(layer):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    z = torch.randn(2**26)
    torch.testing.assert_close(layer().to("cuda:1")(z.to("cuda:1")).cpu(), layer()(z))
    assert torch.cuda.current_device() == 0
