#!/usr/bin/env bash
# Prepares target/image, which the Containerfile copies. Needs Linux, Python 3 and glibc's static libraries.
#
#   scripts/image-root.sh [PROFILE]    the Cargo profile; the default is dist
set -euo pipefail
cd "$(dirname "$0")/.."

roots=/etc/ssl/certs/ca-certificates.crt
if [[ $(uname -s) != Linux || ! -f $roots ]]; then
    echo "the image is prepared on Linux, and takes its CA roots from $roots" >&2
    exit 2
fi

# These flags reach the last crate alone, so no dependency is built again.
profile=${1:-dist}
flags=(-C target-feature=+crt-static -C strip=symbols)
# Linking for size keeps the image under 30 MB.
[[ $profile != dist ]] || flags+=(-C opt-level=s)
binary=$(cargo rustc --locked --profile "$profile" --bin tollgate --message-format json-render-diagnostics \
    -- "${flags[@]}" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

umask 022
root=target/image/root
rm -rf target/image
mkdir -p target/image/data "$root"/{etc/ssl/certs,licences}
install -m 755 "$binary" "$root/tollgate"
install -m 644 "$roots" "$root$roots"
# The two sources that a static glibc has built in.
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
install -m 644 LICENSE "$root/licences/tollgate"
scripts/licences.py --notices >"$root/licences/third-party"
for package in libc6 ca-certificates; do
    [[ ! -f /usr/share/doc/$package/copyright ]] || install -m 644 "/usr/share/doc/$package/copyright" "$root/licences/$package"
done
echo "target/image is ready: $(du -sh target/image | cut -f1)"
