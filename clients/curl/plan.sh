#!/usr/bin/env bash
# Says what a job would do, without running it.
#
#     plan.sh conv2d job.json
# shellcheck source=clients/curl/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

(($# == 2)) || usage 'OP[?QUERY] JOB_FILE'
request_with_file "/v1/plan/$(op_with_query "$1")" "$2"
