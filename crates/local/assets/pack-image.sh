#!/bin/sh
# Packs the folder LAYER as a container image in the form of `docker save`, and removes it.
set -eu
layer=$1 archive=$2 user=$3 entrypoint=$4
shift 4

work=$(mktemp -d "$archive.XXXXXX")
tar -C "$layer" -cf "$work/layer.tar" .
cat >"$work/config.json" <<JSON
{"architecture": "amd64", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"], "User": "$user", "Entrypoint": [$entrypoint]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}}
JSON
tags=$(printf '"%s",' "$@")
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [${tags%,}]}]" >"$work/manifest.json"
tar -C "$work" -cf "$archive" layer.tar config.json manifest.json
rm -rf "$work" "$layer"
