//! The provider against a real libvirt and QEMU, which run in namespaces of their own.
#![cfg(test)]

mod host;
mod provider;
mod vm;
mod vm_cluster;
