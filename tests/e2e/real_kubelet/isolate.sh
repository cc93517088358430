#!/usr/bin/env bash
# Run a command where a real kubelet can touch nothing else: in new namespaces, under a cgroup of
# its own below the caller's, with the machine's kernel settings read-only. Needs root and cgroup v1.
set -euo pipefail

# Lines such as "cpu,cpuacct:/user.slice", for each v1 hierarchy.
hierarchies() { grep -v '^0::' /proc/self/cgroup | cut -d: -f2-; }

outside() {
  local controllers path parent setting
  cgroups=()
  while IFS=: read -r controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}$path
    cgroups+=("$(mktemp -d "$parent/wattshed-XXXXXX")")
    if [[ $controllers == *cpuset* ]]; then # an empty cpuset takes no process
      for setting in cpuset.cpus cpuset.mems; do
        cat "$parent/$setting" >"${cgroups[-1]}/$setting"
      done
    fi
  done < <(hierarchies)
  trap 'find "${cgroups[@]}" -depth -type d -delete' EXIT

  (
    for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
    exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      bash "$0" --inside "$@"
  )
}

inside() {
  local controllers folder
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r controllers _; do
    folder=/sys/fs/cgroup/${controllers#name=}
    mkdir "$folder"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$folder"
  done < <(hierarchies)
  for folder in /run /var/log /var/lib /opt; do mount -t tmpfs tmpfs "$folder"; done

  # The kubelet would set these three for the whole machine. Show it the values that it wants.
  mount --bind -o ro /proc/sys /proc/sys
  pretend vm/overcommit_memory 1
  pretend kernel/panic 10
  pretend kernel/panic_on_oops 1

  # It refuses a loopback address for its node. Both ends of this link stay in the namespace.
  ip link set lo up
  ip link add node type veth peer name node-peer
  ip address add "$NODE_IP/24" dev node
  ip link set node up
  ip link set node-peer up

  "$@"
}

pretend() {
  echo "$2" >"/run/${1//\//.}"
  mount --bind "/run/${1//\//.}" "/proc/sys/$1"
}

export NODE_IP=192.0.2.1
if [[ $1 == --inside ]]; then
  shift
  (($$ == 1)) && inside "$@"
else
  outside "$@"
fi
