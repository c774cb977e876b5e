import math

import pytest

from hyperstrip.kernels import jit


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_ROOT", tmp_path)
    (tmp_path / "hyperstrip").mkdir()
    yield tmp_path / "hyperstrip"
    jit._digest.cache_clear()


def test_nan_and_infinity_pass_through():
    ratio = jit.kernel(lambda a, b: a / b - 0.0 * a)
    assert ratio(1.0, 0.0) == math.inf
    assert math.isnan(ratio(math.inf, 1.0))


def test_a_function_with_nowhere_to_cache_still_compiles():
    assert jit.kernel(eval("lambda a: a + 1"))(1) == 2


def test_the_cache_name_follows_edits_to_imported_helpers(package):
    def digest(**sources):
        for name, source in sources.items():
            (package / f"{name}.py").write_text(source)
        jit._digest.cache_clear()
        return jit._digest("hyperstrip.top")

    first = digest(
        top="from hyperstrip.middle import f", middle="from hyperstrip import low", low=""
    )
    assert digest(unrelated="x = 1") == first
    assert digest(low="x = 1") != first
