#!/bin/sh
# Makes the system trust the certificates in BUNDLE, and no longer those that have left it.
# Fedora's family reads BUNDLE where it is. Debian's family needs it at COPY.
set -eu
bundle=$1 copy=$2

if command -v update-ca-trust >/dev/null; then
  update-ca-trust extract
elif [ -s "$bundle" ]; then
  install -D -m 644 "$bundle" "$copy"
  update-ca-certificates
elif [ -e "$copy" ]; then
  # The copy goes last, so that a run that was cut short is repeated.
  : >"$copy"
  update-ca-certificates --fresh
  rm "$copy"
fi
