#!/usr/bin/env bash
# prepare.sh DAEMON FOLDER: gathers what tests/gpu/run.sh needs on a machine with no network.
set -euo pipefail
daemon=$1 folder=$2

rm -rf "$folder"
mkdir -p "$folder"/{build,lib,tests}
strip -o "$folder/build/convd" "$daemon"
cp tests/gpu/run.sh "$folder"
cp -r --parents tests/cases/*.json tests/bench/layers.json tests/gpu/{check,comparison,jobs,layers,networks,timing}.py \
    tests/support/{__init__,daemon,graphs,wire}.py "$folder"

# The GPU machine has its own C and C++ libraries, and NVIDIA's.
ldd "$daemon" | awk '$3 ~ /^\// && $1 !~ /^lib(cu|nv|c\.|m\.|dl\.|rt\.|pthread|stdc|gcc_s)/ {print $3}' |
    xargs cp -L -t "$folder/lib"
gzip -1 "$folder"/lib/*
echo "Copy $folder ($(du -sm "$folder" | cut -f1) MiB) to the GPU machine, and run its run.sh."
