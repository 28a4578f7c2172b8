#!/usr/bin/env bash
# Stores a checkpoint or a JSON job as a bundle. With a graph it is a model.
#
#     store.sh net net.safetensors
# shellcheck source=clients/curl/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

(($# == 2)) || usage 'NAME FILE'
request_with_file "/v1/bundles/$(escaped "$1")" "$2" --request PUT
