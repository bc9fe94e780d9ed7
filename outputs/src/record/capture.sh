#!/bin/sh
# Prints the agent's change to a repository. It runs confined, since the agent may have set up git to run anything.
#
#   capture.sh FOLDER BRANCH 'KNOWN COMMITS' push|open [PATHSPEC...]
#
# The change is the branch's commits that neither a remote nor a known commit has. With none, it is what is
# uncommitted. Output: five lines (base, tip, current branch, count of merges, count of uncommitted files left out),
# the commit messages, a NUL, git's raw list, a NUL, and the patch.
set -euf
cd "$1"
branch=$2 known=$3 purpose=$4
shift 4

head=$(git rev-parse --verify HEAD)
ref=refs/heads/$branch
git show-ref --quiet --verify "$ref" || ref=$(git symbolic-ref --quiet HEAD) || ref=HEAD
tip=$(git rev-parse --verify "$ref^{commit}")
# shellcheck disable=SC2086
first=$(git rev-list --first-parent --ignore-missing "$tip" --not --remotes $known | tail -n 1)
base=$tip tree=$tip left_out=0
if [ -n "$first" ]; then
    base=$(git rev-parse --quiet --verify "$first^") || base=
    # Published history cannot be rewritten. So when the agent has amended it, the change is measured from the last
    # published commit that the branch was at. In a shallow clone, an amended commit has no parent.
    if [ "$purpose" = push ] || [ -z "$base" ]; then
        # shellcheck disable=SC2086
        published=$(git for-each-ref --format='%(objectname)' refs/remotes && printf '%s\n' $known)
        was=$(git rev-list --walk-reflogs "$ref" | grep -Fx -m 1 "$published") || was=$base
        if [ -n "$base" ] && ! git merge-base --is-ancestor "$base" "$was"; then
            git merge-base --is-ancestor "$was" "$base" || {
                echo "the branch was rebased, and a push cannot rewrite it; commit on top of $was" >&2
                exit 1
            }
        else
            base=${was:?the commits have no published ancestor}
        fi
    fi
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
GIT_ATTR_SOURCE=$base git diff-tree -r --patch --binary --full-index --no-renames --no-ext-diff --no-textconv "$base" "$tree" -- "$@"
