import subprocess
import sys


def test_unpatched_pyg_still_fails_on_type_params():
    script = "from torch_geometric.nn import GraphSAGE; GraphSAGE(2, 2, 1)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "type_params" in process.stderr, "PyG no longer needs the patch: delete faircore/nn/pyg.py"
