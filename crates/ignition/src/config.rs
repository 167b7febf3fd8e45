//! A config in the shape of the latest spec, whichever spec it was written in.
//!
//! `None` and empty lists mean unset, which matters: only what is set overrides in a merge.

use crate::json::objects;
use crate::storage::Storage;

objects! {
    /// A whole Ignition config.
    pub struct Config {
        /// Settings of Ignition itself.
        ignition: Ignition = "ignition",
        /// The kernel's command line.
        kernel_arguments: KernelArguments = "kernelArguments" since (3, 3),
        /// Users and groups.
        passwd: Passwd = "passwd",
        /// Disks and what is on them.
        storage: Storage = "storage",
        /// systemd's units.
        systemd: Systemd = "systemd",
    }

    /// Settings of Ignition itself. The version is no part of it: it is chosen when writing.
    pub struct Ignition {
        /// Other configs to load.
        config: References = "config",
        /// The proxy for fetching.
        proxy: Proxy = "proxy" since (3, 1),
        /// Trust for fetching.
        security: Security = "security" since (2, 2),
        /// Patience for fetching.
        timeouts: Timeouts = "timeouts",
    }

    /// Other configs to load.
    pub struct References {
        /// Configs to merge over this one, in order.
        merge: Vec<Resource> = "merge",
        /// A config to use in place of this one.
        replace: Resource = "replace",
    }

    /// The proxy for fetching.
    pub struct Proxy {
        /// The proxy's URL for HTTP.
        http_proxy: Option<String> = "httpProxy",
        /// The proxy's URL for HTTPS.
        https_proxy: Option<String> = "httpsProxy",
        /// Hosts to reach directly.
        no_proxy: Vec<String> = "noProxy",
    }

    /// Trust for fetching.
    pub struct Security {
        /// Trust for HTTPS.
        tls: Tls = "tls",
    }

    /// Trust for HTTPS.
    pub struct Tls {
        /// PEM bundles to trust beside the system's.
        certificate_authorities: Vec<Resource> = "certificateAuthorities",
    }

    /// Time limits for fetching, in seconds.
    pub struct Timeouts {
        /// Until a response begins.
        http_response_headers: Option<i64> = "httpResponseHeaders",
        /// For a whole fetch, retries included.
        http_total: Option<i64> = "httpTotal",
    }

    /// Bytes, given inline or by address.
    pub struct Resource {
        /// `gzip`, or empty.
        compression: Option<String> = "compression",
        /// Headers for an HTTP source.
        http_headers: Vec<HttpHeader> = "httpHeaders" since (3, 1),
        /// A URL. A `data:` URL holds the bytes itself.
        source: Option<String> = "source",
        /// What the bytes must be.
        verification: Verification = "verification",
    }

    /// A header to send.
    pub struct HttpHeader {
        /// Its name.
        name: String = "name",
        /// Its value. In a merge, none removes the parent's header.
        value: Option<String> = "value",
    }

    /// What a resource's bytes must be.
    pub struct Verification {
        /// `sha512-<hex>` or `sha256-<hex>`, of the decompressed bytes.
        hash: Option<String> = "hash",
    }

    /// The kernel's command line.
    pub struct KernelArguments {
        /// Arguments to add.
        should_exist: Vec<String> = "shouldExist",
        /// Arguments to remove.
        should_not_exist: Vec<String> = "shouldNotExist",
    }

    /// Users and groups.
    pub struct Passwd {
        /// Groups, by name.
        groups: Vec<Group> = "groups",
        /// Users, by name.
        users: Vec<User> = "users",
    }

    /// A group of users.
    pub struct Group {
        /// Its name.
        name: String = "name",
        /// Its number.
        gid: Option<i64> = "gid",
        /// Its password, in the form of `crypt(3)`.
        password_hash: Option<String> = "passwordHash",
        /// False deletes it.
        should_exist: Option<bool> = "shouldExist" since (3, 2),
        /// Whether it is a system group.
        system: Option<bool> = "system",
    }

    /// An account.
    pub struct User {
        /// Its name.
        name: String = "name",
        /// Its description.
        gecos: Option<String> = "gecos" since (2, 1),
        /// Its supplementary groups.
        groups: Vec<String> = "groups" since (2, 1),
        /// Its home directory.
        home_dir: Option<String> = "homeDir" since (2, 1),
        /// Whether to leave the home directory uncreated.
        no_create_home: Option<bool> = "noCreateHome" since (2, 1),
        /// Whether to keep it out of lastlog and faillog.
        no_log_init: Option<bool> = "noLogInit" since (2, 1),
        /// Whether to do without a group of the same name.
        no_user_group: Option<bool> = "noUserGroup" since (2, 1),
        /// Its password, in the form of `crypt(3)`.
        password_hash: Option<String> = "passwordHash",
        /// Its primary group.
        primary_group: Option<String> = "primaryGroup" since (2, 1),
        /// Its login shell.
        shell: Option<String> = "shell" since (2, 1),
        /// False deletes it.
        should_exist: Option<bool> = "shouldExist" since (3, 2),
        /// Lines for its `authorized_keys`.
        ssh_authorized_keys: Vec<String> = "sshAuthorizedKeys",
        /// Whether it is a system account.
        system: Option<bool> = "system" since (2, 1),
        /// Its number.
        uid: Option<i64> = "uid" since (2, 1),
    }

    /// systemd's units.
    pub struct Systemd {
        /// Units, by name.
        units: Vec<Unit> = "units",
    }

    /// A systemd unit.
    pub struct Unit {
        /// Its name, with the suffix of its type.
        name: String = "name",
        /// The unit file.
        contents: Option<String> = "contents",
        /// Drop-ins, by name.
        dropins: Vec<Dropin> = "dropins",
        /// Whether to enable or disable it.
        enabled: Option<bool> = "enabled",
        /// Whether to mask or unmask it.
        mask: Option<bool> = "mask",
    }

    /// A drop-in of a unit.
    pub struct Dropin {
        /// Its file name, ending in `.conf`.
        name: String = "name",
        /// Its text.
        contents: Option<String> = "contents",
    }
}
