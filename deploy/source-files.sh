#!/usr/bin/env bash
# Prints the project's files, each ended by a NUL: those that git tracks or, outside a checkout,
# those that .gitignore doesn't name.
set -euo pipefail

if [[ -e .git ]]; then
    exec git ls-files -z
fi
repository=$(mktemp -d)
trap 'rm -rf "$repository"' EXIT
git init --quiet --bare "$repository"
git --git-dir="$repository" --work-tree=. ls-files -z --others --exclude-per-directory=.gitignore
