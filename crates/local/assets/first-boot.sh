#!/bin/sh
# Installs a node and runs Ignition on it. Runs inside the Debian root, on the node's network.
# NODE holds `user-data`, and `etc`: what the platform tells the machine about itself.
set -eu
node=$1
sysroot=$node/sysroot
var=$sysroot/ostree/deploy/node/var

deploy() {
  export OSTREE_SYSROOT_DEBUG=mutable-deployments
  mkdir "$sysroot"
  ostree admin init-fs --modern "$sysroot"
  ostree admin stateroot-init --sysroot="$sysroot" node
  ostree config --repo="$sysroot/ostree/repo" set sysroot.bootloader none
  ostree pull-local --repo="$sysroot/ostree/repo" /run/repo millwright/node
  ostree admin deploy --sysroot="$sysroot" --os=node millwright/node
  root=$(echo "$sysroot"/ostree/deploy/node/deploy/*.0)

  mkdir -p "$var/home" "$var/opt" "$var/srv" "$var/usrlocal/bin" "$var/log/journal"
  install -d -m 700 "$var/roothome"
  install -d -m 700 -o 1000 -g 1000 "$var/home/core"
  mount --bind "$var" "$root/var"
  # Its files are hard links that all nodes share.
  mount --bind -o ro "$root/usr" "$root/usr"
}

if [ -d /run/repo ]; then
  deploy
else
  root=$node/root
  cp -a /mnt "$root"
fi
cp -R "$node/etc" "$root"

# Ignition always relabels for SELinux, which these nodes lack.
printf 'SELINUX=disabled\nSELINUXTYPE=none\n' >"$root/etc/selinux/config"
mkdir "$node/bin"
printf '#!/bin/sh\ncat >/dev/null\n' >"$node/bin/setfiles"
chmod +x "$node/bin/setfiles"

# It would retry an unreachable server for ever.
ignite() {
  PATH=$node/bin:$PATH IGNITION_CONFIG_FILE=$node/user-data timeout --verbose 120 \
    /usr/lib/dracut/modules.d/30ignition/ignition -platform file -stage "$1" -root "$root" \
    -log-to-stdout -config-cache "$node/ignition.json" -state-file "$node/ignition.state" \
    -neednet "$node/neednet"
}

# Whatever its root, Ignition dials /run/systemd/private to ask the version of systemd, if the config
# has an instance of a template. Here it can find only a manager that has no service and ends with us.
mkdir -p /run/systemd
mount -t tmpfs tmpfs /run/systemd
start_systemd() {
  mount -t proc proc /proc
  mount -t tmpfs tmpfs /sys
  mkdir -p /sys/fs/cgroup /run/systemd/system
  unshare --cgroup sh -c 'mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
    XDG_RUNTIME_DIR=/run HOME=/run/systemd exec /usr/lib/systemd/systemd --user --unit=paths.target' &
  timeout --verbose 120 sh -c 'until [ -S /run/systemd/private ]; do sleep 0.1; done'
}

ignite fetch
if grep -q '"name":"[^"]*@' "$node/ignition.json"; then start_systemd; fi
ignite files
# RHEL CoreOS stops its first boot here, unless the field is one or the other.
os_config=$root/etc/ignition-machine-config-encapsulated.json
[ ! -e "$os_config" ] || grep -Eq '"fips":(true|false)' "$os_config"
# With this file in place, ostree fails to finish a staged update.
rm "$root/etc/selinux/config"
