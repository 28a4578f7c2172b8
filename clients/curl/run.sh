#!/usr/bin/env bash
# Runs a JSON or safetensors job, and answers in the same format.
#
#     run.sh 'conv2d?stride=2' job.json
# shellcheck source=clients/curl/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

(($# == 2)) || usage 'OP[?QUERY] JOB_FILE'
request_with_file "/v1/ops/$(op_with_query "$1")" "$2"
