#!/usr/bin/env bash
# Stores a checkpoint or a JSON job as a bundle. With a graph it is a model.
#
#     store.sh net net.safetensors
# shellcheck source=clients/curl/common.sh
source "$(dirname "$0")/common.sh"

(($# == 2)) || usage 'NAME FILE'
request "/v1/bundles/$1" --request PUT --data-binary "@$2"
