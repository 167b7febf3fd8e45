#!/bin/sh
# Makes a disk that boots Debian from ostree with GRUB, and runs Ignition on its first boot. It runs
# as the first process of a PID and a mount namespace of its own. FILES are laid over the root.
set -eu
debian=$1 files=$2 kubelet=$3 agent=$4 scratch=$5 out=$6
[ $$ = 1 ]
umask 022

# A deployment freezes the file system that holds its sysroot, so that must never be a real disk.
mount -t tmpfs -o mode=755 tmpfs "$scratch"
tree=$scratch/tree tools=$scratch/tools
cp -a "$debian" "$tree"
cp -R "$files/." "$tree"
install "$kubelet" "$tree/usr/bin/kubelet"
install --strip "$agent" "$tree/usr/bin/millwright"
cd "$tree"
chroot . useradd --uid 1000 --home-dir /var/home/core --shell /bin/bash core
echo uninitialized >etc/machine-id
: >etc/resolv.conf
rm etc/hostname
find etc/systemd/system -name '*.timer' -delete
chroot . systemctl --root=/ mask systemd-firstboot getty@tty1 serial-getty@ttyS0 ldconfig
chroot . systemctl --root=/ enable systemd-networkd systemd-networkd-wait-online node.service test-shell.socket

kernel=$(ls usr/lib/modules)
mv "boot/vmlinuz-$kernel" "usr/lib/modules/$kernel/vmlinuz"
mount -t proc proc proc
chroot . dracut --quiet --no-hostonly --compress 'zstd -1' --nostrip --kver "$kernel" \
  --drivers "virtio_blk virtio_net virtio_rng qemu_fw_cfg overlay erofs" \
  --modules "bash systemd systemd-initrd systemd-journald systemd-udevd systemd-tmpfiles systemd-sysusers
    systemd-networkd dracut-systemd base fs-lib rootfs-block udev-rules kernel-modules ostree ignition node" \
  "/usr/lib/modules/$kernel/initramfs.img"
umount proc

# The layout of an ostree system.
mkdir sysroot
mv etc usr/etc
rm -rf boot/* var/* dev/* home root opt srv usr/local vmlinuz* initrd.img*
ln -s sysroot/ostree ostree
ln -s var/home var/opt var/srv .
ln -s var/roothome root
ln -s ../var/usrlocal usr/local

mkdir "$tools"
mount --bind -o ro "$debian" "$tools"
mount --bind "$scratch" "$tools/mnt"
mount -t proc proc "$tools/proc"
mount -t tmpfs tmpfs "$tools/var/tmp"
chroot "$tools" sh -eu <<'END'
cd /mnt
export OSTREE_SYSROOT_DEBUG=mutable-deployments
mkdir sysroot
ostree admin init-fs --sysroot=sysroot --modern sysroot
ostree config --repo=sysroot/ostree/repo set sysroot.bootloader none
ostree config --repo=sysroot/ostree/repo set sysroot.bootprefix true
ostree admin stateroot-init --sysroot=sysroot node
ostree commit --repo=sysroot/ostree/repo --branch=node tree
ostree admin deploy --sysroot=sysroot --os=node --karg=root=LABEL=root --karg=rw --karg=console=ttyS0 \
  --karg=mitigations=off --karg=ignition.platform.id=qemu node
var=sysroot/ostree/deploy/node/var
mkdir -p $var/home $var/opt $var/srv $var/usrlocal/bin $var/log/journal
install -d -m 700 $var/roothome
install -d -m 700 -o 1000 -g 1000 $var/home/core

mkdir sysroot/boot/grub
cp -R /usr/lib/grub/i386-pc tree/usr/share/node/grub.cfg sysroot/boot/grub
rm sysroot/boot/grub/i386-pc/command.lst
: >sysroot/boot/ignition.firstboot
truncate --size=3G disk
echo start=2048,type=83,bootable | sfdisk --quiet --no-reread --no-tell-kernel disk
mke2fs -q -t ext4 -L root -E offset=1048576 -d sysroot disk 3071M
grub-mkimage --format=i386-pc --prefix='(hd0,msdos1)/boot/grub' --output=core.img \
  biosdisk part_msdos ext2 normal configfile serial terminal loadenv test true echo reboot boot gzio
dd if=/usr/lib/grub/i386-pc/boot.img of=disk bs=440 count=1 conv=notrunc status=none
dd if=core.img of=disk seek=1 conv=notrunc status=none
END
cp --sparse=always "$scratch/disk" "$out"
