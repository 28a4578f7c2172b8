# shellcheck shell=bash
# Sourced by the other scripts, which all take [-u URL] [-t TOKEN] [-o FILE] before their arguments.
set -euo pipefail

url=${CONVD_URL:-http://127.0.0.1:2668}
token=${CONVD_TOKEN:-}
output=
while getopts u:t:o: option; do
    case $option in
    u) url=$OPTARG ;;
    t) token=$OPTARG ;;
    o) output=$OPTARG ;;
    *) exit 2 ;;
    esac
done
shift $((OPTIND - 1))

usage() {
    echo "usage: ${0##*/} [-u URL] [-t TOKEN] [-o FILE] $1" >&2
    exit 2
}

# request PATH CURL_ARGUMENT...
# Retries a 503, prints a refusal on standard error, and gives an answer only if it is whole.
request() {
    local path=$1 base=${url%/} options=(--silent --show-error --globoff --noproxy '*') status retry wait
    shift
    if [[ $url == unix:* ]]; then
        options+=(--unix-socket "${url#unix:}")
        base=http://localhost
    fi
    [[ -z ${CONVD_CA_FILE:-} ]] || options+=(--cacert "$CONVD_CA_FILE")
    # Beside a plain output file, so that it can be replaced in one step.
    local place=${TMPDIR:-/tmp}/convd
    [[ -z $output || -L $output || (-e $output && ! -f $output) ]] || place=$output
    scratch=$(mktemp -d -- "$place.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    touch "$scratch/body"
    # From a file, because other users can see a command line.
    echo "Authorization:${token:+ Bearer $token}" >"$scratch/token"

    for retry in {5..0}; do
        status=$(curl "${options[@]}" --header "@$scratch/token" --dump-header "$scratch/headers" \
            --output "$scratch/body" --write-out '%{http_code}' "$@" --url "$base$path")
        ((status == 503 && retry > 0)) || break
        wait=$(awk 'tolower($1) == "retry-after:" && $2 ~ /^[0-9]/ { print $2 + 0 }' "$scratch/headers")
        sleep "${wait:-1}"
    done

    if ((status >= 300)); then
        cat "$scratch/body" >&2
        exit 1
    elif [[ $place == "$output" ]]; then
        mv -- "$scratch/body" "$output"
    elif [[ $output ]]; then
        cat "$scratch/body" >"$output"
    else
        cat "$scratch/body"
    fi
}

# request_with_form PATH NAME=@FILE|NAME=VALUE...
request_with_form() {
    local path=$1 field form=()
    shift
    for field; do
        form+=(--form "$field")
    done
    request "$path" "${form[@]}"
}
