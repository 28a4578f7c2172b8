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
# So that no tool takes a relative path for an option or an assignment.
[[ -z $output || $output == /* ]] || output=./$output

usage() {
    echo "usage: ${0##*/} [-u URL] [-t TOKEN] [-o FILE] $1" >&2
    exit 2
}

fail() {
    echo "${0##*/}: $1" | printable >&2
    exit 1
}

# Replaces the controls that could steer a terminal: C0, C1, and those of direction.
printable() {
    LC_ALL=C sed -E $'s/[\x01-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xd8\x9c|\xe2\x80[\x8e\x8f\xa8-\xae]|\xe2\x81[\xa6-\xa9]/?/g'
}

# escaped TEXT [KEPT]
# Percent-encodes all but letters, digits and the characters of KEPT.
escaped() {
    local LC_ALL=C index byte
    for ((index = 0; index < ${#1}; index++)); do
        byte=${1:index:1}
        [[ $byte == [A-Za-z0-9._-] || ${2:-} == *"$byte"* ]] || printf -v byte '%%%02X' $(($(printf %d "'$byte") & 255))
        printf %s "$byte"
    done
}

# op_with_query OP[?QUERY]
op_with_query() {
    escaped "${1%%\?*}" /
    [[ $1 != *\?* ]] || printf '?%s' "$(escaped "${1#*\?}" '&=%+')"
}

# The scratch folder lies beside a plain output file, so that it can be replaced in one step.
make_scratch() {
    place=${TMPDIR:-/tmp}/convd
    [[ -z $output || -L $output || (-e $output && ! -f $output) ]] || place=$output
    scratch=$(mktemp -d "$place.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    [[ $place != "$output" || ! -e $output ]] || cp -p "$output" "$scratch/body" # For its mode.
    : >"$scratch/body"
}

# Sets `file` to a path that can be read again for a retry.
find_file() {
    file=$1
    if [[ $file == - ]]; then
        file=$scratch/input
        cat >"$file"
    elif [[ ! -r $file || -d $file ]]; then
        fail "can't read the file $file" # curl would send an empty body in its place.
    fi
}

# request PATH CURL_ARGUMENT...
# Retries a 503, prints a refusal on standard error, and gives an answer only if it is whole.
request() {
    local path=$1 base=${url%/} status retry wait
    local options=(--silent --show-error --globoff --path-as-is --noproxy '*')
    shift
    if [[ $url == unix:* ]]; then
        options+=(--unix-socket "${url#unix:}")
        base=http://localhost
    fi
    [[ -z ${CONVD_CA_FILE:-} ]] || options+=(--cacert "$CONVD_CA_FILE")
    token=${token%"${token##*[![:space:]]}"}
    [[ $token != *[[:cntrl:]]* ]] || fail "the token must be one line"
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
        printable <"$scratch/body" >&2
        exit 1
    elif [[ $place == "$output" ]]; then
        mv "$scratch/body" "$output"
    elif [[ $output ]]; then
        cat "$scratch/body" >"$output"
    elif [[ -t 1 ]]; then
        printable <"$scratch/body"
    else
        cat "$scratch/body"
    fi
}

# request_with_file PATH FILE CURL_ARGUMENT...
request_with_file() {
    make_scratch
    find_file "$2"
    request "$1" --data-binary "@$file" "${@:3}"
}

# request_with_form PATH NAME=@FILE|NAME=FILE.npy|NAME=VALUE...
request_with_form() {
    local path=$1 field value form=()
    shift
    make_scratch
    for field; do
        [[ $field == [!=]*=* ]] || fail "$field is not NAME=VALUE"
        value=${field#*=}
        if [[ $value == @* || $value == *.npy ]]; then
            find_file "${value#@}"
            # Unquoted, curl reads a comma or a semicolon as the end of the path.
            file=${file//\\/\\\\}
            form+=(--form "${field%%=*}=@\"${file//\"/\\\"}\"")
        else
            form+=(--form-string "$field")
        fi
    done
    request "$path" "${form[@]}"
}
