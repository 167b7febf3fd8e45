#!/bin/sh
# A container has no disk for the real program to look at.
case "$*" in
*--target=device*) echo /dev/root ;;
*--target=fs) echo ext2 ;;
esac
