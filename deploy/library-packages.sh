#!/usr/bin/env bash
# library-packages.sh PROGRAM...: prints each shared library that the programs load, as its real
# file name and the Debian package that owns it.
set -euo pipefail

ldd "$@" | awk '$2 == "=>" { print $3 }' | xargs realpath -e | sort -u | while read -r path; do
    # dpkg may know a file in /usr/lib by its name in /lib.
    owner=$(dpkg-query -S "$path" 2>/dev/null || dpkg-query -S "${path#/usr}")
    echo "${path##*/} ${owner%%:*}"
done
