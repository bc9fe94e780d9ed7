#!/usr/bin/env bash
# Runs a Kubernetes node with its controllers, for the API server in ./kubeconfig. Start it as root, in mount, PID, UTS and
# network namespaces of its own: it all ends with them.
#
#   node.sh TOOLS REPOSITORY [PREVIOUS]    PREVIOUS is an older tollgate program, for the image tagged "previous"
set -euo pipefail
tools=$1 repository=$2 previous=${3:-} state=$PWD/node
export PATH=$tools/kubernetes/bin:$tools/containerd/usr/bin:$tools/runc/bin:/usr/sbin:/sbin:$PATH

mkdir "$state"
for folder in "$state" /run /var/log /var/lib; do mount -t tmpfs tmpfs "$folder"; done
mount --make-rshared /
hostname node
# A kubelet refuses 127.0.0.1 as its address. Loopback stays the only interface.
ip address add 192.0.2.1/32 dev lo
# It would also set these for the whole machine, unless it finds them set.
for setting in vm/{overcommit_memory=1,panic_on_oom=0} kernel/{panic=10,panic_on_oops=1} \
    kernel/keys/root_{maxkeys=1000000,maxbytes=25000000}; do
    cover=$(mktemp -p "$state")
    echo "${setting#*=}" >"$cover"
    mount --bind "$cover" "/proc/sys/${setting%=*}"
done

mkdir "$state/cni"
echo '{"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]}' >"$state/cni/none.conflist"
cat >"$state/containerd.toml" <<END
version = 2
root = "$state/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
containerd = { snapshotter = "native" }
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$state/cni" }
END
containerd --config "$state/containerd.toml" &

images() { buildah --storage-driver=vfs --root="$state/images" --runroot="$state/images-run" "$@"; }
load() {
    images push --quiet --disable-compression "$1" "docker-archive:$state/image.tar:$2"
    ctr --namespace k8s.io images import --snapshotter native "$state/image.tar"
    rm "$state/image.tar"
}
# with_program BASE PROGRAM TARGET ARGUMENT NAME: an image that runs a program of this machine, with its libraries.
with_program() {
    local container root
    container=$(images from --pull-never "$1")
    root=$(images mount "$container")
    install -D "$2" "$root$3"
    ldd "$2" | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory="$root"
    images config --entrypoint "[\"$3\"]" --cmd "$4" "$container"
    load "$(images commit --quiet --rm "$container")" "$5"
}
images build --quiet --isolation=chroot --tag=tollgate "$repository"
load tollgate localhost/tollgate:current
with_program scratch /bin/sleep /sleep infinity localhost/pause:1
if [[ $previous ]]; then
    with_program tollgate "$previous" /tollgate serve localhost/tollgate:previous
else
    ctr --namespace k8s.io images tag localhost/tollgate:{current,previous}
fi

cat >"$state/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
END
common=(--kubeconfig=kubeconfig --leader-elect=false --secure-port=0)
kube-controller-manager "${common[@]}" --service-account-private-key-file=signing.pem --root-ca-file=certs/apiserver.crt &
kube-scheduler "${common[@]}" &
exec kubelet --config="$state/kubelet.yaml" --kubeconfig=kubeconfig --root-dir="$state/kubelet" --node-ip=192.0.2.1
