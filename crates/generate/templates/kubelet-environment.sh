#!/bin/sh
# Works out what the kubelet's arguments need to know of this machine. Runs before each start.
set -eu
role=$1

# The sum of a share of each step of AMOUNT. A step is SIZE:SHARE, in parts of 10,000.
tiered() {
  left=$1 sum=0
  shift
  for step; do
    size=${step%:*}
    [ "$size" != rest ] && [ "$size" -lt "$left" ] || size=$left
    sum=$((sum + size * ${step#*:})) left=$((left - size))
  done
  echo $((sum / 10000))
}

{
  # Only OpenShift's kubelet may give its node a role. Any other would refuse to start.
  if [ -n "${OPENSHIFT_VERSION:-}" ]; then
    labels=node-role.kubernetes.io/$role=,node.openshift.io/os_id=${ID:-linux}
    [ "$role" != master ] || labels=$labels,node-role.kubernetes.io/control-plane=
    echo "KUBELET_ROLE_ARGS=--node-labels=$labels"
  fi
  if [ "${NODE_SIZING_ENABLED:-}" = true ]; then
    mebibytes=$(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) / 1048576))
    millicores=$(($(getconf _NPROCESSORS_ONLN) * 1000))
    echo "SYSTEM_RESERVED_MEMORY=$(tiered "$mebibytes" 4096:2500 4096:2000 8192:1000 114688:600 rest:200)Mi"
    echo "SYSTEM_RESERVED_CPU=$(tiered "$millicores" 1000:600 1000:100 2000:50 rest:25)m"
  fi
} >"$RUNTIME_DIRECTORY/env"
