# shellcheck shell=bash disable=SC2034
# What scripts/cluster, the control plane and the nodes share: the state directory and the network.
#
# The control plane is also the router. Each node hangs off it by a link of its own, so dropping
# the traffic on a node's eth0 cuts it off from everything.

support=${root:?}/scripts/lib/cluster
state=${EC_CLUSTER_DIR:-${XDG_STATE_HOME:-$HOME/.local/state}/elastic-cluster/cluster}
# One spelling, because the path is how a running cluster is recognised.
[[ $(uname) != Linux ]] || state=$(realpath --canonicalize-missing "$state")

control_plane_address=172.30.0.1
service_network=10.96.0.0/16
pod_network=10.244.0.0/16
router_address() { echo "172.30.$1.1"; }
node_address() { echo "172.30.$1.2"; }
pod_subnet() { echo "10.244.$1.0/24"; }

pid_of() { cat "$state/pid/$1"; }

enter_environment() {
  PATH=$(<"$state/path"):$PATH
  export EC_CLUSTER_DIR=$state KUBECONFIG=$state/kubeconfig
  unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
}

# Writes the calling process's id as the host sees it, which $$ in a PID namespace is not.
record_pid() {
  local pid
  read -r pid _ <"$state/host-proc/self/stat"
  echo "$pid" >"$state/pid/$1"
}

# launch NAME CMD...
launch() {
  (record_pid "$1" && exec "${@:2}") >"$state/log/$1.log" 2>&1 &
}

# wait_for SECONDS CMD...
wait_for() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" >/dev/null; do
    if ((SECONDS >= deadline)); then
      echo "gave up after $1 s on: ${*:2}" >&2
      return 1
    fi
    sleep 0.25
  done
}
