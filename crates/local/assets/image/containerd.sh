#!/bin/sh
# Copies containerd's config as the machine has it, and changes what cannot hold in a container:
# there are no cgroup controllers and no registry. A drop-in would replace the whole of its section.
set -eu
containerd config dump >/run/containerd.toml
sed -i -E -e '/^imports = /d' \
  -e 's/^( *(disable_(cgroup|hugetlb_controller|apparmor)|restrict_oom_score_adj)) = .*/\1 = true/' \
  -e 's|^( *sandbox_image) = .*|\1 = "localhost/pause:1"|' \
  -e 's|^( *bin_dir) = .*|\1 = "/usr/lib/cni"|' /run/containerd.toml
