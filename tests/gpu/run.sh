#!/usr/bin/env bash
# Checks and times the CUDA build, from the folder that `make gpu-check` prepares. It needs Python
# with NumPy, and cuDNN and cuBLAS from the system or from Python's packages.
set -euo pipefail
cd "$(dirname "$0")"

find lib -name '*.gz' -exec gunzip {} +
wheels=$(python3 -c 'import glob, sys
print(*(lib for path in sys.path for lib in glob.glob(f"{path}/nvidia/*/lib")), sep=":")')
# For the daemon alone, so that PyTorch keeps its own libraries.
export DAEMON_LIBRARY_PATH=$PWD/lib${wheels:+:$wheels}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
TEST_BUILD=build PYTHONPATH=tests exec python3 -u -m gpu.check "$@"
