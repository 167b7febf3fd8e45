#!/bin/sh
# Lays out the programs in BIN, with their libraries, as the Containerfile does.
set -eu
bin=$1 layer=$2
umask 022

for program in "$bin"/millwright*; do
  install -D --target-directory="$layer/usr/bin" "$program"
  { ldd "$program" || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp --dereference --parents --target-directory="$layer"
done
