#!/usr/bin/env bash
# Builds the release for this machine's system and processor. Needs Python 3 and shasum.
#
#   scripts/release.sh [FOLDER [BINARY]]
#
# FOLDER (default: target/packages) gets tollgate-SYSTEM-PROCESSOR, which is the program itself, a .tar.gz of that name
# with the manual and the licences too, and SHA256SUMS. Given a BINARY, nothing is compiled.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:-$repository/target/packages}
binary=${2:-$(cd "$repository" && cargo build --locked --profile dist --bin tollgate --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')}
name=tollgate-$(uname -sm | sed 's/Linux /linux-/; s/Darwin /macos-/; s/arm64/aarch64/')

umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
contents=$scratch/$name
mkdir -p "$folder" "$contents"/{completions,engines}
install -m 755 "$binary" "$contents/tollgate"
cp -R "$repository"/{LICENSE,README.md,docs,examples} "$contents"
# The manual runs OpenCode by this path.
cp -R "$repository/engines/definitions" "$contents/engines"
"$repository/scripts/licences.py" --notices >"$contents/THIRD-PARTY-LICENCES"
"$contents/tollgate" completions bash >"$contents/completions/tollgate.bash"
"$contents/tollgate" completions fish >"$contents/completions/tollgate.fish"
"$contents/tollgate" completions zsh >"$contents/completions/_tollgate"

cp "$contents/tollgate" "$folder/$name"
# The variable keeps macOS's file attributes out.
COPYFILE_DISABLE=1 tar -C "$scratch" -czf - "$name" >"$folder/$name.tar.gz"
cd "$folder"
shasum -a 256 tollgate-* | tee SHA256SUMS
