#!/usr/bin/env bash
# Says what a job would do, without running it.
#
#     plan.sh conv2d job.json
# shellcheck source=clients/curl/common.sh
source "$(dirname "$0")/common.sh"

(($# == 2)) || usage 'OP[?QUERY] JOB_FILE'
request "/v1/plan/$1" --data-binary "@$2"
