#!/usr/bin/env bash
# Runs a stored model on .npy files.
#
#     run-model.sh -o y.npy net x=@x.npy
# shellcheck source=clients/curl/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

(($# >= 2)) || usage 'MODEL NAME=@FILE... [KEY=VALUE...]'
request_with_form "/v1/graph/$(escaped "$1")" "${@:2}"
