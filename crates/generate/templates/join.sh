#!/bin/sh
# Joins with the short-lived credentials that the config server has put here.
set -eu
credentials=/etc/kubernetes/kubeconfig

if [ -z "${KUBELET_PROVIDERID:-}" ] && [ "$(systemd-detect-virt)" = amazon ]; then
  sh /etc/kubernetes/scripts/aws-identity.sh
  # shellcheck disable=SC1091
  [ ! -e "$RUNTIME_DIRECTORY/env" ] || . "$RUNTIME_DIRECTORY/env"
fi
printf 'providerID: "%s"\n' "${KUBELET_PROVIDERID:-}" >"$RUNTIME_DIRECTORY/kubeletconfiguration+merge.yaml"

# An attempt that has failed leaves the CA's file, and a running kubelet.
# shellcheck disable=SC2086
kubeadm join --discovery-file="$credentials" --patches="$RUNTIME_DIRECTORY" \
  --ignore-preflight-errors=FileAvailable--etc-kubernetes-pki-ca.crt,Port-10250 \
  ${KUBELET_NODE_NAME:+"--node-name=$KUBELET_NODE_NAME"} ${KUBEADM_JOIN_ARGS:-}
rm "$credentials"
