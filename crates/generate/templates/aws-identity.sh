#!/bin/sh
# Asks EC2's metadata service for the node's name and provider ID. It tries until it has both,
# since a kubelet that registered under another name could not be put right.
set -eu
[ "${AWS_EC2_METADATA_DISABLED:-}" != true ] || exit 0
endpoint=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}

ask() {
  path=$1
  shift
  curl --silent --show-error --fail --noproxy '*' --max-time 10 "$@" "${endpoint%/}/latest/$path"
}

# The first word of a value: a VPC with several domains gives a host name for each.
value() {
  answer=$(ask "meta-data/$1" --header "X-aws-ec2-metadata-token: $token") || return
  case ${answer%% *} in
  '' | *[!A-Za-z0-9.-]*) echo "the metadata service gave no usable $1" >&2 && return 1 ;;
  *) echo "${answer%% *}" ;;
  esac
}

until token=$(ask api/token --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60') &&
  name=$(value local-hostname) && zone=$(value placement/availability-zone) && id=$(value instance-id); do
  echo "waiting for the metadata service at $endpoint" >&2
  sleep 2
done
printf 'KUBELET_NODE_NAME=%s\nKUBELET_PROVIDERID=aws:///%s/%s\n' "$name" "$zone" "$id" >"$RUNTIME_DIRECTORY/env"
