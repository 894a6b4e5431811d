"""Regenerate every figure in the docs, one benchmark after another, each in a process of its own.

python -m benchmarks
"""

import pkgutil
import subprocess
import sys
from pathlib import Path

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name not in ("__main__", "harness"):
        print(f"\n## {module.name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module.name}"], check=True)
