#!/bin/sh
# Furnishes the supervisor's own mount and network namespaces. Nothing here is seen by the host.
set -eu
debian=$1 image=$2 binary=$3 cgroups=$4 address=$5 service=$6

ip link set lo up
# Without an address of its own, a bridge changes it as nodes come and go.
ip link add br0 address 02:00:00:00:00:01 type bridge
ip address add "$address/24" dev br0
ip address add "$service/32" dev br0
ip link set br0 up

# On a hybrid host, systemd-nspawn is to see version 2 alone.
[ "$cgroups" = /sys/fs/cgroup ] || mount --bind "$cgroups" /sys/fs/cgroup

# A deployment freezes the file system that holds its sysroot, so that must never be a real disk.
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/nodes /run/initrd
: >/run/millwright
mount --bind -o ro "$binary" /run/millwright

# The Debian root stands in for an initial RAM disk: it supplies ostree and Ignition to first boots.
mount --bind -o ro "$debian" /run/initrd
mount --bind /run /run/initrd/run
mount --bind /proc /run/initrd/proc
mount --bind /dev /run/initrd/dev
mount -t tmpfs tmpfs /run/initrd/tmp
mount -t tmpfs tmpfs /run/initrd/var/tmp

if [ -d "$image/repo" ]; then
  cp -a "$image/repo" /run/repo
else
  mount --bind -o ro "$image/root" /run/initrd/mnt
  ln -s "$image/kubernetes" /run/kubernetes
  ln -s "$PWD/millwright.tar" /run/millwright.tar
  # The nodes' pods reach each other through this namespace, which has no way out.
  echo 1 >/proc/sys/net/ipv4/ip_forward
fi
