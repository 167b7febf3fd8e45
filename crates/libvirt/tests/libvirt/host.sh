#!/bin/sh
# Runs libvirtd from a Debian root, as the first process of a PID and a mount namespace of its own,
# on a network that has no way out. DIR/pool is its storage pool. It sees no /dev/kvm.
set -eu
debian=$1 dir=$2
root=$dir/root
[ $$ = 1 ]

mkdir "$root"
mount --bind -o ro "$debian" "$root"
for folder in dev run tmp var etc/libvirt; do
  mount -t tmpfs -o mode=755 tmpfs "$root/$folder"
done
mount -t proc proc "$root/proc"
mount -t sysfs -o ro sysfs "$root/sys"

cd "$root"
mkdir -p dev/net dev/pts var/lib/libvirt/images var/log/libvirt var/cache var/tmp
ln -s ../run var/run
for device in null zero random urandom net/tun; do
  cp -a "/dev/$device" "dev/$device"
done
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd/0 dev/stdin
mount --bind "$dir/pool" var/lib/libvirt/images
mount --bind "$dir/logs" var/log/libvirt

# QEMU runs as Debian's user for it, which can read a volume only if libvirt lends it.
cat >etc/libvirt/qemu.conf <<END
security_driver = "none"
cgroup_controllers = []
namespaces = []
remember_owner = 0
stdio_handler = "file"
END
printf 'auth_unix_rw = "none"\nauth_unix_ro = "none"\n' >etc/libvirt/libvirtd.conf
ip link set lo up
chroot . libvirtd &
wait
