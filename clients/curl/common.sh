# shellcheck shell=bash
# Sourced by the other scripts, which all take [-u URL] [-t TOKEN] [-o FILE] among their arguments.
set -euo pipefail

url=${CONVD_URL:-http://127.0.0.1:2668}
token=${CONVD_TOKEN:-}
output=
arguments=()
while (($#)); do
    case $1 in
    -u) url=${2?needs a URL} && shift ;;
    -t) token=${2?needs a token} && shift ;;
    -o) output=${2?needs a file} && shift ;;
    -?*) arguments=() && break ;; # With no arguments, the script gives its usage.
    *) arguments+=("$1") ;;
    esac
    shift
done
set -- "${arguments[@]}"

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
            --output "$scratch/body" --write-out '%{http_code}' "$@" --url "$base${path// /%20}")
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

# request_with_file PATH FILE CURL_ARGUMENT...
request_with_file() {
    # curl would send an empty body in place of a file that it can't read.
    if [[ $2 != - && (! -r $2 || -d $2) ]]; then
        echo "${0##*/}: can't read the file $2" >&2
        exit 1
    fi
    request "$1" --data-binary "@$2" "${@:3}"
}

# request_with_form PATH NAME=@FILE|NAME=VALUE...
request_with_form() {
    local path=$1 field form=()
    shift
    for field; do
        [[ $field != *.npy || $field == *=@* ]] || field=${field/=/=@}
        form+=(--form "$field")
    done
    request "$path" "${form[@]}"
}
