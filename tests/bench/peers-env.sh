#!/usr/bin/env bash
# Makes an environment with the peers' newest releases, which only PyPI has, and prints its folder.
# Remove the folder to upgrade them.
set -euo pipefail

folder=${BENCH_ENV:-${XDG_CACHE_HOME:-$HOME/.cache}/convd/newest}
packages=(torch torchvision onnx onnxruntime scipy timm safetensors scikit-image pillow
    opencv-python-headless fastapi 'uvicorn[standard]')
# OpenVINO would bring its telemetry, and of RapidOCR only a model file is wanted.
bare_packages=(openvino rapidocr)
wanted="${packages[*]} ${bare_packages[*]}"

if [[ $(cat "$folder/.installed" 2>/dev/null) != "$wanted" ]]; then
    python3 -m venv "$folder"
    "$folder/bin/pip" install -q "${packages[@]}" >&2
    "$folder/bin/pip" install -q --no-deps "${bare_packages[@]}" >&2
    echo "$wanted" >"$folder/.installed"
fi
echo "$folder"
