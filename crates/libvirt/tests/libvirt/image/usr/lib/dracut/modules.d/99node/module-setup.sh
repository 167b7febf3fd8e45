#!/bin/bash
# What Debian's Ignition lacks to set up an ostree system.
# shellcheck disable=SC2154

install() {
  inst_multiple cat
  inst_simple /usr/lib/systemd/network/50-dhcp.network
  inst_simple "$moddir/node-root.service" "$systemdsystemunitdir/node-root.service"
  $SYSTEMCTL -q --root "$initdir" add-requires ignition-complete.target node-root.service
  # Ignition always relabels for SELinux, which this system lacks.
  printf '#!/bin/sh\ncat >/dev/null\n' >"$initdir/usr/bin/setfiles"
  chmod +x "$initdir/usr/bin/setfiles"
}
