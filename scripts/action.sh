#!/usr/bin/env bash
# The two steps of action.yml: `install` and `run`. Inputs arrive as INPUT_* variables.
set -euo pipefail

fail() {
    echo "::error title=Tollgate::$*"
    exit 1
}

# The release whose version this copy of the action has, so that a commit works as its ref as well as a tag.
release_url() {
    local version
    version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../Cargo.toml")
    echo "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/v$version/tollgate-linux-$(uname -m)"
}

fetch() {
    curl --fail --silent --show-error --location --retry 3 "$@"
}

step_install() {
    [[ $(uname -s) == Linux ]] || fail "the sandbox needs a Linux runner."
    [[ -n ${INPUT_URL:-}${ACTION_REPOSITORY:-} ]] || fail "a local copy of the action has no release; set the input url."
    local url=${INPUT_URL:-$(release_url)} sum=${INPUT_SHA256:-} folder
    folder=$(mktemp -d "$RUNNER_TEMP/tollgate-bin.XXXXXX")
    fetch --output "$folder/tollgate" --url "$url" || fail "the binary cannot be downloaded; set the input url."
    if [[ -z $sum ]]; then
        sum=$(fetch --url "${url%/*}/SHA256SUMS" | awk -v name="${url##*/}" '$2 == name { print $1 }') ||
            fail "there is no SHA256SUMS beside the binary; set the input sha256."
    fi
    sum=${sum//[[:space:]]/}
    [[ $(sha256sum <"$folder/tollgate") == "${sum,,}  -" ]] || fail "the binary does not have the expected checksum."
    chmod 755 "$folder/tollgate"

    # Somebody's own machine is theirs to change: there, `doctor` only prints the fix.
    if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted ]] && ! "$folder/tollgate" doctor >/dev/null; then
        sudo install -D "$folder/tollgate" /usr/libexec/tollgate/tollgate
        folder=/usr/libexec/tollgate
        allow_namespaces "$folder/tollgate"
    fi
    "$folder/tollgate" doctor || fail "this runner cannot run the sandbox. The fix is above."
    echo "$folder" >>"$GITHUB_PATH"
}

# For this one binary if AppArmor takes the profile, and otherwise for the whole throw-away machine.
allow_namespaces() {
    if ! { "$1" doctor --apparmor-profile | sudo apparmor_parser --replace && "$1" doctor >/dev/null; }; then
        sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0 || true
    fi
}

step_run() {
    local logs flags name input line pause child status=0
    logs=$(mktemp -d "$RUNNER_TEMP/tollgate-logs.XXXXXX")
    echo "log-dir=$logs" >>"$GITHUB_OUTPUT"
    flags=(--log-dir "$logs")
    for name in policy allow block max-turns max-ai-credits timeout remote; do
        input=INPUT_${name//-/_} input=${input^^}
        [[ -z ${!input:-} ]] || flags+=("--$name=${!input}")
    done
    while read -r line; do
        [[ -z $line ]] || flags+=("--env=$line")
    done <<<"${INPUT_ENV:-}"
    while read -r line; do
        [[ $line =~ ^(--[a-z-]+)\ +(.*) ]] && line=${BASH_REMATCH[1]}=${BASH_REMATCH[2]}
        [[ -z $line ]] || flags+=("$line")
    done <<<"${INPUT_FLAGS:-}"

    # The runner obeys lines such as ::set-output, and the agent chooses what is printed. One stream keeps its
    # lines between the two markers.
    pause=$(</proc/sys/kernel/random/uuid)
    echo "::stop-commands::$pause"
    tollgate run "${flags[@]}" -- bash -eo pipefail -c "$INPUT_RUN" 2>&1 &
    child=$!
    # A cancelled job signals only this script.
    trap 'kill -TERM "$child"' INT TERM
    until wait "$child"; status=$?; ! kill -0 "$child" 2>/dev/null; do :; done
    printf '\n::%s::\n' "$pause"
    [[ ! -f $logs/summary.json ]] || tollgate report "$logs" --format markdown >>"$GITHUB_STEP_SUMMARY"
    return "$status"
}

"step_$1"
