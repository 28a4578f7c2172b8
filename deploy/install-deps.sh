#!/usr/bin/env bash
# Installs the Debian packages that are missing: those that convd needs to build and run
# `make test`, and any that are named as arguments. It removes nothing.
set -euo pipefail

# Any one of a|b will do. The first is installed if none is.
packages=(
    gcc g++ make binutils 'pkgconf|pkg-config'
    libmicrohttpd-dev libgnutls28-dev libjansson-dev zlib1g-dev libsystemd-dev
    libjpeg-dev libpng-dev libisal-dev libtiff-dev libexif-dev libsndfile1-dev libzip-dev libcsv-dev
    libprotobuf-c-dev protobuf-c-compiler
    'libopenblas-dev|libopenblas-pthread-dev|libopenblas-openmp-dev|libopenblas-serial-dev'
    'libcurl4-openssl-dev|libcurl-dev'
    libcmocka-dev python3-numpy python3-pytest curl openssl
    "$@"
)

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt. Install its equivalents of these Debian packages:" >&2
    printf '  %s\n' "${packages[@]%%|*}" >&2
    # Go on when the libraries are there already, so that `make deps run` works anywhere.
    # make looks for OpenBLAS, which pkg-config may not know.
    pkg-config --exists libprotobuf-c libmicrohttpd gnutls jansson libcurl zlib \
        libjpeg libpng libisal libtiff-4 libexif sndfile libzip
    exit
fi

# A package that another one provides counts as installed.
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides}\n' |
    sed -n 's/^installed //p' | tr ',' '\n' | awk '{print $1}')
missing=()
for package in "${packages[@]}"; do
    grep -qxF "${package//|/$'\n'}" <<<"$installed" || missing+=("${package%%|*}")
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-remove --no-install-recommends "${missing[@]}" || {
    echo "To see what stands in the way, run: apt-get install --simulate ${missing[*]}" >&2
    exit 1
}
