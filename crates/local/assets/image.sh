#!/bin/sh
# Turns a Debian root into the nodes' ostree commit. Runs in a mount namespace of its own.
# OUT holds `files`, which are laid over the root, and `pack-image.sh`. It gets `repo`.
set -eu
debian=$1 kubelet=$2 out=$3
tree=$out/tree
umask 022

cp -a "$debian" "$tree"
cp -R "$out/files/." "$tree"
install "$kubelet" "$tree/usr/bin/kubelet"
: >"$tree/usr/bin/millwright" # The running binary is mounted here.
chroot "$tree" useradd --uid 1000 --home-dir /var/home/core --shell /bin/bash core

# Presets, by which Ignition enables units, apply only when the machine ID reads like this.
echo uninitialized >"$tree/etc/machine-id"
: >"$tree/etc/resolv.conf"
rm -f "$tree/etc/hostname" "$tree/etc/systemd/system/multi-user.target.wants/containerd.service"
# These would act on the host's kernel, or wait for what a container lacks.
chroot "$tree" systemctl --root=/ mask systemd-sysctl systemd-binfmt systemd-pstore \
  systemd-modules-load systemd-firstboot console-getty getty@tty1 fstrim.timer dpkg-db-backup.timer \
  systemd-networkd systemd-networkd.socket systemd-networkd-wait-online ostree-remount

# One container image serves as sandbox and as workload.
mkdir -p "$out/pod/layer/bin" "$out/pod/layer/tmp"
cd "$out/pod"
cp -L "$tree/usr/bin/busybox" "$tree/usr/bin/catatonit" layer/bin
for applet in $(layer/bin/busybox --list); do
  [ -e "layer/bin/$applet" ] || ln -s busybox "layer/bin/$applet"
done
sh "$out/pack-image.sh" layer "$tree/usr/lib/millwright/images.tar" 0 '"/bin/catatonit", "-P"' \
  localhost/pause:1 localhost/busybox:1

# The layout of an ostree system. It deploys no tree without a kernel, so there is an empty one.
cd "$tree"
mkdir -p usr/lib/modules/0 sysroot
: >usr/lib/modules/0/vmlinuz
mv etc usr/etc
rm -rf var/* dev/* home root opt srv usr/local
ln -s sysroot/ostree ostree
ln -s var/home var/opt var/srv .
ln -s var/roothome root
ln -s ../var/usrlocal usr/local

mount --bind "$out" "$debian/mnt"
mount -t proc proc "$debian/proc"
chroot "$debian" ostree init --repo=/mnt/repo --mode=bare
chroot "$debian" ostree commit --repo=/mnt/repo --branch=millwright/node --fsync=false /mnt/tree
rm -rf "$tree" "$out/pod" "$out/files"
