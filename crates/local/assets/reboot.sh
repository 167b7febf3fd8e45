#!/bin/sh
# A light node's reboot command. The supervisor sees the file, and starts the node anew.
: >"${0%/*}/reset"
