#!/usr/bin/env bash
# Makes an environment of conda-forge packages, unless it is there, and prints its folder.
#
#     conda-env.sh NAME PACKAGE...
set -euo pipefail

folder=${XDG_CACHE_HOME:-$HOME/.cache}/convd/$1
shift
if [[ $(cat "$folder/.installed" 2>/dev/null) != "$*" ]]; then
    micromamba create -y -q -p "$folder" -c conda-forge "$@" >&2
    echo "$*" >"$folder/.installed"
fi
echo "$folder"
