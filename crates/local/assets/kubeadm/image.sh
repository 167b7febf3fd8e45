#!/bin/sh
# Turns a Debian root into a machine that is ready for kubeadm. Runs in a mount namespace of its own.
# OUT holds `files`, which are laid over the root, and `pack-image.sh`. It gets `root`, and `kubernetes`
# with the images and packages of each RELEASE: a folder of programs that is named after its version.
set -eu
debian=$1 tools=$2 out=$3
shift 3
root=$out/root layer=$out/layer store=$out/kubernetes
umask 022

cp -a "$debian" "$root"
cp -R "$out/files/." "$root"
mkdir -p "$store/images" "$root/opt/kubernetes" "$root/var/log/journal" "$root/boot/grub"
mount --bind "$store" "$root/opt/kubernetes"
mount --bind /dev "$root/dev"
mount -t proc proc "$root/proc"
pack() { sh "$out/pack-image.sh" "$layer" "$@"; }

# Copies files of the root into the layer, with the libraries that they need.
take() {
  mkdir -p "$layer/usr/local/bin" "$layer/usr/lib" "$layer/usr/lib64" "$layer/tmp" "$layer/run"
  ln -sfn usr/lib "$layer/lib"
  ln -sfn usr/lib64 "$layer/lib64"
  for file in "$@" $(chroot "$root" ldd "$@" 2>/dev/null | grep -o '/[^ ]*\.so[^ :]*' | sort -u); do
    chroot "$root" cat "$file" | install -D /dev/stdin "$layer$file"
  done
}

# conda-forge's programs pass for static, and still need glibc's loader.
program() {
  take /usr/bin/true
  install "$1" "$layer/usr/local/bin"
}

shell() {
  take /usr/bin/busybox /usr/bin/catatonit
  ln -s usr/bin "$layer/bin"
  for applet in $("$layer/bin/busybox" --list); do
    [ -e "$layer/bin/$applet" ] || ln -s busybox "$layer/bin/$applet"
  done
}

package() {
  mkdir -p "$layer/DEBIAN"
  install -D --target-directory="$layer/usr/bin" "$release/$1"
  printf 'Package: %s\nVersion: %s-1\nArchitecture: amd64\nMaintainer: millwright\nDescription: %s\n' \
    "$1" "${version#v}" "$1" >"$layer/DEBIAN/control"
  dpkg-deb -Znone --build "$layer" "$store/$version/$1.deb"
  rm -rf "$layer"
}

shell
pack "$store/images/busybox.tar" 0 '' localhost/busybox:1
shell
# The health check of `kubeadm upgrade` runs `/pause -v`.
# shellcheck disable=SC2016
printf '#!/bin/sh\n[ "$1" = -v ] || exec catatonit -P\n' | install /dev/stdin "$layer/pause"
pack "$store/images/pause.tar" 65535 '"/pause"' registry.k8s.io/pause:3.10 registry.k8s.io/pause:3.10.1
program "$tools/coredns"
pack "$store/images/coredns.tar" 0 '"coredns"' registry.k8s.io/coredns/coredns:v1.12.0 registry.k8s.io/coredns/coredns:v1.12.1
program "$tools/etcd"
pack "$store/etcd.tar" 0 '' registry.k8s.io/etcd:3.5.16-0

for release; do
  version=${release##*/}
  mkdir "$store/$version"
  for part in kube-apiserver kube-controller-manager kube-scheduler; do
    program "$release/$part"
    pack "$store/$version/$part.tar" 0 '' "registry.k8s.io/$part:$version"
  done
  # shellcheck disable=SC2046
  take /usr/sbin/xtables-nft-multi $(chroot "$root" find /usr/lib/x86_64-linux-gnu/xtables -name '*.so')
  for name in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
    ln -s xtables-nft-multi "$layer/usr/sbin/$name"
  done
  program "$release/kube-proxy"
  pack "$store/$version/kube-proxy.tar" 0 '' "registry.k8s.io/kube-proxy:$version"
  package kubeadm
  package kubelet
done

first=${1##*/}
chroot "$root" dpkg --install "/opt/kubernetes/$first/kubeadm.deb" "/opt/kubernetes/$first/kubelet.deb"
ln -s "../$first/kube-proxy.tar" "$store/images"
install "$tools/kubectl" "$root/usr/bin"

# GRUB writes its real menu, for a kernel that no one loads, on a disk that is not there.
echo none >"$root/boot/vmlinuz-0"
chmod +x "$root/usr/sbin/grub-probe"
chroot "$root" update-grub

echo uninitialized >"$root/etc/machine-id"
: >"$root/etc/resolv.conf"
# No mirror is within reach.
rm -f "$root/etc/hostname" "$root/etc/apt/sources.list"
# These would act on the host's kernel, or wait for what a container lacks.
chroot "$root" systemctl --root=/ mask systemd-sysctl systemd-binfmt systemd-pstore \
  systemd-modules-load systemd-firstboot console-getty getty@tty1 fstrim.timer dpkg-db-backup.timer \
  systemd-networkd systemd-networkd.socket systemd-networkd-wait-online apt-daily.timer apt-daily-upgrade.timer
chroot "$root" systemctl --root=/ disable docker-registry grub-common
umount "$root/proc" "$root/opt/kubernetes"
umount --lazy "$root/dev"
rm -rf "$out/files"
