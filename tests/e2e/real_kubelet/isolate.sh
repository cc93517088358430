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
    if [[ ,$controllers, == *,cpu,* ]]; then # or a whole cluster would weigh as much as one process
      echo 4096 >"${cgroups[-1]}/cpu.shares"
    fi
  done < <(hierarchies)
  trap clean_up EXIT

  (
    for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
    exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      bash "$0" --inside "$@"
  ) &
  wait $!
}

# However this script ends, so does everything inside. A cgroup can go once it is empty.
clean_up() {
  jobs -pr | xargs -r kill -KILL
  for _ in {1..300}; do
    find "${cgroups[@]}" -depth -type d -delete 2>/dev/null || true
    [[ $(ls -d "${cgroups[@]}" 2>/dev/null) ]] || return 0
    sleep 0.1
  done
  echo "Could not remove the cgroups ${cgroups[*]}" >&2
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

  # The rack's network, which leads nowhere else. node.py explains the two addresses.
  ip link set lo up
  ip link add rack address 02:00:00:00:00:01 up type bridge
  ip address add 192.0.2.1/24 dev rack
  ip address add 10.96.0.1/32 dev lo

  # Scratch files vanish with the namespace.
  mkdir /var/lib/scratch
  export TMPDIR=/var/lib/scratch NO_PROXY='*' no_proxy='*' WATTSHED_ISOLATED=1
  "$@"
}

pretend() {
  echo "$2" >"/run/${1//\//.}"
  mount --bind "/run/${1//\//.}" "/proc/sys/$1"
}

if [[ $1 == --inside ]]; then
  shift
  (($$ == 1)) && inside "$@"
else
  outside "$@"
fi
