import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from hopper_spark.kernels.hash_index import factorize_keys
loaded_modules = set(sys.modules)
factorize_keys(np.arange(3, dtype=np.uint64))
print(*(name for name in sys.modules.keys() - loaded_modules if name.startswith("scipy")))
"""


def test_first_kernel_call_imports_no_scipy_module():
    """The call runs on a model's thread, where an import could deadlock with that of XGBoost."""
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.split() == []
