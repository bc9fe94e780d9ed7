# shellcheck shell=bash
# The folder for outside programs. tests/support/tools.rs looks in the same place.
export TOLLGATE_TOOLS=${TOLLGATE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tollgate-tools}
