#!/usr/bin/env bash
# build.sh ARCHIVE VERSION FOLDER: builds the Debian packages from a source archive, into FOLDER.
set -euo pipefail
archive=$(realpath "$1") version=$2 folder=$3

rm -rf "$folder"
mkdir -p "$folder"
tar -xf "$archive" -C "$folder"
cd "$folder/convd-$version"
cp -r deploy/debian debian

cat >debian/changelog <<END
convd ($version) unstable; urgency=medium

  * Release $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END
cp LICENSE debian/copyright

# The calling make's variables and job server must not reach the package's own make.
env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS dpkg-buildpackage --build=binary --no-sign
