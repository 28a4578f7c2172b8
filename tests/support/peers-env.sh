#!/usr/bin/env bash
# Makes a Python environment with the libraries that convd is compared with, and prints its folder.
# conda-forge is preferred because its PyTorch comes without gigabytes of CUDA libraries.
set -euo pipefail

folder=${PEERS_ENV:-${XDG_CACHE_HOME:-$HOME/.cache}/convd/peers}
conda_packages=(python=3.12 pip pytorch-cpu torchvision 'onnxruntime=*=*cpu*' onnx scipy)
pip_equivalents=(torch torchvision onnxruntime onnx scipy)
pip_packages=(
    safetensors pytest scikit-image pillow timm huggingface_hub fastapi 'uvicorn[standard]'
    'tritonclient[http]' 'dask[array,distributed]' openapi-spec-validator jsonschema pyyaml
    selenium build mypy ruff
)
wanted="${conda_packages[*]} ${pip_packages[*]}"

install() {
    if [[ ! -x $folder/bin/python ]]; then
        if command -v micromamba >/dev/null; then
            micromamba create -y -q -p "$folder" -c conda-forge "${conda_packages[@]}"
        else
            python3 -m venv "$folder"
            "$folder/bin/python" -m pip install -q "${pip_equivalents[@]}"
        fi
    fi
    "$folder/bin/python" -m pip install -q "${pip_packages[@]}"
    echo "$wanted" >"$folder/.installed"
}

[[ $(cat "$folder/.installed" 2>/dev/null) == "$wanted" ]] || install >&2
echo "$folder"
