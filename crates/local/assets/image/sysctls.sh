#!/bin/sh
# The kubelet insists on these values, but they are the host's. Cover each with a plain file.
set -eu
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run sysctl.XXXXXX)
  echo "${setting#*=}" >"$file"
  mount --bind -o ro "$file" "/proc/sys/${setting%=*}"
done
