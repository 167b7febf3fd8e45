#!/bin/sh
# The virsh of the libvirt in the folder above this one. It can reach no other.
set -eu
dir=${0%/*}/..
namespaces=/proc/$(cat "$dir/pid")/ns
nsenter --mount="$namespaces/mnt" --pid="$namespaces/pid_for_children" chroot "$dir/root" virsh "$@"

# The file `changes` has the number of the change whose reply is to be lost.
case ${4:-} in
  define | undefine | start | destroy | autostart | metadata | net-update | vol-create | vol-upload | vol-delete)
    [ -e "$dir/changes" ] || exit 0
    left=$(($(cat "$dir/changes") - 1))
    echo $left >"$dir/changes"
    [ $left != 0 ] || { echo "error: the reply was lost" >&2 && exit 1; }
    ;;
esac
