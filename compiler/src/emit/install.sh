# shellcheck shell=bash
set -euo pipefail; env -0 | install -m 600 /dev/stdin "$RUNNER_TEMP/tollgate-variables"
from=$TOLLGATE_SOURCE; [ "${RUNNER_ARCH:-}" != ARM64 ] || from=${TOLLGATE_SOURCE_ARM64:-$from}; url=${from%#*} pin=${from##*#}; mkdir -p "$RUNNER_TEMP/tollgate-$pin/bin"; cd "$RUNNER_TEMP/tollgate-$pin"
case ${#pin} in
  64) curl -fsSL --retry 3 -o got "$url"; sha256sum -c <<<"$pin  got"; tar -xf got -C bin --xform 's|.*/||' --no-anchored tollgate 2>/dev/null || install got bin/tollgate ;;
  40) bin/tollgate --version >/dev/null 2>&1 || { echo "::notice::Building Tollgate. With git and commit, or cache = true, under [install] in .github/tollgate.toml, later jobs and runs reuse the build"; cargo install --force --locked --root . --git "$url" --rev "$pin" tollgate; } ;;
  *) echo "::error::Set [install] in .github/tollgate.toml, or the variable TOLLGATE_SOURCE to URL#SHA256 or URL#COMMIT"; exit 1 ;;
esac; bin/tollgate --version || { echo "::error::This binary does not run on $(uname -m). An arm64 runner needs [install.arm64]"; exit 1; }; echo "$PWD/bin" >>"$GITHUB_PATH"
