//! Tests through the public interface, on folders. They are here for the disk's fault hook.

mod adoption;
mod boot_loader;
mod certificates;
mod confinement;
mod coreos;
mod crashes;
mod damage;
mod folder;
mod locked;
mod node_info;
mod os;
mod packages;
mod paths;
mod reboot_required;
mod refusals;
mod repository;
mod revocation;
mod running;
mod sequences;
mod settings;
mod state;
mod tools;
mod trial;
mod units;
mod users;
