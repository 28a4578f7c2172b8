#!/usr/bin/env bash
# Makes an environment with the peers, clients and checkers that tests use, and prints its folder.
# conda-forge is preferred because its PyTorch comes without gigabytes of CUDA libraries.
set -euo pipefail

folder=${PEERS_ENV:-${XDG_CACHE_HOME:-$HOME/.cache}/convd/peers}
conda_packages=(python=3.12 pip pytorch-cpu torchvision 'onnxruntime=*=*cpu*' onnx scipy
    kustomize docker-compose)
pip_equivalents=(torch torchvision onnxruntime onnx scipy)
# The linters are pinned because each release finds new things to say.
pip_packages=(
    safetensors pytest scikit-image pillow timm huggingface_hub fastapi 'uvicorn[standard]'
    'tritonclient[http]' 'dask[array,distributed]' openapi-spec-validator jsonschema pyyaml
    imagecodecs tifffile soundfile opencv-python-headless
    onnxscript selenium kubernetes-validate build 'mypy==2.5.0' 'ruff==0.17.8'
)
bare_packages=(rapidocr) # Only its model files are wanted.
wanted="${conda_packages[*]} ${pip_packages[*]} ${bare_packages[*]}"

install() {
    if command -v micromamba >/dev/null && [[ ! -e $folder/pyvenv.cfg ]]; then
        local action=create
        [[ -d $folder/conda-meta ]] && action=install
        micromamba "$action" -y -q -p "$folder" -c conda-forge "${conda_packages[@]}"
    else
        [[ -x $folder/bin/python ]] || python3 -m venv "$folder"
        "$folder/bin/python" -m pip install -q "${pip_equivalents[@]}"
    fi
    "$folder/bin/python" -m pip install -q "${pip_packages[@]}"
    "$folder/bin/python" -m pip install -q --no-deps "${bare_packages[@]}"
    echo "$wanted" >"$folder/.installed"
}

[[ $(cat "$folder/.installed" 2>/dev/null) == "$wanted" ]] || install >&2
echo "$folder"
