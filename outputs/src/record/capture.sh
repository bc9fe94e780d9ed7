#!/bin/sh
# Prints the agent's change to a repository. It runs confined, since the agent may have set up git to run anything.
#
#   capture.sh FOLDER BRANCH 'KNOWN COMMITS' [PATHSPEC...]
#
# The change is the branch's commits that neither a remote nor a known commit has. With none, it is what is
# uncommitted. Output: five lines (base, tip, current branch, count of merges, count of uncommitted files left out),
# the commit messages, a NUL, git's raw list, a NUL, and the patch.
set -euf
cd "$1"
branch=$2 known=$3
shift 3

head=$(git rev-parse --verify HEAD)
tip=$(git rev-parse --quiet --verify "refs/heads/$branch^{commit}") || tip=$head
# shellcheck disable=SC2086
first=$(git rev-list --first-parent --ignore-missing "$tip" --not --remotes $known | tail -n 1)
base=$tip tree=$tip left_out=0
if [ -n "$first" ]; then
    base=$(git rev-parse --verify "$first^")
    left_out=$(git --no-optional-locks status --porcelain | wc -l)
elif [ "$tip" = "$head" ]; then
    # A scratch index and object store leave the repository as it is.
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cp -p "$(git rev-parse --git-path index)" "$scratch/index"
    GIT_ALTERNATE_OBJECT_DIRECTORIES=$(cd "$(git rev-parse --git-path objects)" && pwd)
    export GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_OBJECT_DIRECTORY="$scratch" GIT_INDEX_FILE="$scratch/index"
    git add --all
    tree=$(git write-tree)
fi

printf '%s\n' "$base" "$tip" "$(git branch --show-current)" "$(git rev-list --count --merges "$base..$tip")" "$left_out"
git log --no-show-signature --reverse --format=%B "$base..$tip"
printf '\0'
git diff-tree -r -z --raw --no-renames "$base" "$tree" -- "$@"
printf '\0'
GIT_ATTR_SOURCE=$base git diff-tree -r --patch --binary --no-renames --no-ext-diff --no-textconv "$base" "$tree" -- "$@"
