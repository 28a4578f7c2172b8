#!/usr/bin/env bash
# Runs an op on .npy files, and answers with one.
#
#     run-npy.sh -o y.npy conv2d input=@x.npy weight=@w.npy stride=2
# shellcheck source=clients/curl/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

(($# >= 2)) || usage 'OP[?QUERY] NAME=@FILE... [PARAM=VALUE...]'
request_with_form "/v1/ops/$(op_with_query "$1")" "${@:2}"
