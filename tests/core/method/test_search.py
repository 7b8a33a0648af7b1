import subprocess
import sys

import pytest
import torch

from memiml_core.method import search


@pytest.mark.parametrize(("slots", "queries"), [(1, 1), (9, 3), (500, 40)])
def test_torch_finds_what_faiss_finds(monkeypatch, slots, queries):
    keys, asked = torch.randn(slots + queries, 16, generator=torch.Generator().manual_seed(0)).split([slots, queries])
    expected = search.index_of(keys)(asked, min(slots, 5))
    monkeypatch.setattr(search, "_USES_FAISS", False)
    torch.testing.assert_close(search.index_of(keys)(asked, min(slots, 5)), expected, atol=1e-4, rtol=1e-4)


def test_macos_never_loads_faiss():
    script = "import sys, torch; sys.platform = 'darwin'; from memiml_core.method.search import index_of; "
    script += "assert index_of(torch.eye(3))(torch.eye(3), 1)[1].tolist() == [[0], [1], [2]]; "
    script += "assert 'faiss' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
