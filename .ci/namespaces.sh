# For scripts that make machines out of network namespaces, which vanish with them. It starts the
# script again in namespaces of its own. That takes the folder with the built programs.
if [[ ${TICKWIRE_IN_NAMESPACE:-} != 1 ]]; then
    TICKWIRE_IN_NAMESPACE=1 exec unshare --user --map-root-user --net --mount "$0" "$@"
fi
bin=$(realpath "$1")
mount -t tmpfs none /run
cd /run
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT

expect() { # what, wanted, got
    [[ $2 == "$3" ]] || { echo "FAILED: $1: wanted '$2', got '$3'" >&2; exit 1; }
    echo "ok: $1"
}
machine() { ip netns add "$1"; ip -n "$1" link set lo up; }
plug() { # machine, network, last byte of its address
    ip link show "net$2" >/dev/null 2>&1 || ip link add name "net$2" up type bridge
    ip link add name "$1$2" master "net$2" up type veth peer name "eth$2" netns "$1"
    ip -n "$1" address add "10.0.$2.$3/24" broadcast + dev "eth$2"
    ip -n "$1" link set "eth$2" up
}
start() { # machine, log, command; returns once it listens
    ip netns exec "$1" "${@:3}" >"$2.out" 2>"$2.err" &
    for _ in {1..600}; do grep -qs 'listening on' "$2.err" && return; sleep 0.05; done
    cat "$2.err" >&2; exit 1
}
