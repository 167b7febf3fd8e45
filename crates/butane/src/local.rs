//! Contents that are written inline or lie in local files.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use millwright_ignition::data_url;
use millwright_render::MAX_CONTENTS;
use serde_json::{Value, json};

use crate::translate::{Translator, each};

/// Smaller contents are not compressed, so that a diff of manifests stays local.
const COMPRESSED_FROM: usize = 16 << 10;

/// The folder that `local` paths are relative to. No path may lead out of it.
pub trait LocalFiles {
    /// The bytes of a regular file, or at least `limit` of them.
    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>>;

    /// A folder and what is below it, by their paths within it, in order. At least `limit` are listed.
    fn tree(&self, path: &str, limit: usize) -> io::Result<Vec<(String, Entry)>>;
}

/// What is at a path of a tree.
pub enum Entry {
    /// A folder.
    Directory,
    /// A regular file.
    File {
        /// Whether anybody may run it.
        is_executable: bool,
    },
    /// A symbolic link to this path.
    Link(String),
}

impl Translator<'_> {
    pub(crate) fn read(&mut self, path: &str, at: &str) -> Option<Vec<u8>> {
        let left = MAX_CONTENTS.checked_sub(self.bytes_read)?;
        let bytes = self.files.read(path, left + 1).map_err(|error| {
            self.refuse("local-file", at, format!("cannot read {path}: {error}"));
        });
        self.bytes_read += bytes.as_ref().map_or(0, Vec::len);
        if self.bytes_read > MAX_CONTENTS {
            let limit = MAX_CONTENTS >> 20;
            let message = format!("takes the local files past their limit of {limit} MiB");
            self.refuse("too-large", at, message);
            return None;
        }
        bytes.ok()
    }

    fn read_text(&mut self, path: &Value, at: &str) -> Option<String> {
        let path = self.text(path, at)?;
        let bytes = self.read(path, at)?;
        let text = millwright_api::text::decode(&bytes).map(String::from);
        text.map_err(|error| self.refuse("local-file", at, format!("{path} {error}")))
            .ok()
    }

    /// Turns each `inline` and `local` into a `source`.
    pub(crate) fn resources(&mut self, config: &mut Value) {
        for path in [
            "ignition.config.merge[]",
            "ignition.config.replace",
            "ignition.security.tls.certificateAuthorities[]",
            "storage.files[].contents",
            "storage.files[].append[]",
            "storage.luks[].keyFile",
        ] {
            for (at, resource) in each(config, path) {
                let since = u8::from(!path.starts_with("storage"));
                let inline = self.take(resource, &at, "inline", since);
                let local = self.take(resource, &at, "local", 1);
                let given = [&inline, &local, &resource["source"]];
                if given.iter().filter(|value| !value.is_null()).count() > 1 {
                    self.refuse(
                        "conflict",
                        &at,
                        "may have only one of inline, local and source",
                    );
                }
                let (at_inline, at_local) = (format!("{at}.inline"), format!("{at}.local"));
                let inline = self.text(&inline, &at_inline).map(Vec::from);
                let local = self.text(&local, &at_local);
                if let Some(bytes) = inline.or_else(|| self.read(local?, &at_local)) {
                    self.embed(&bytes, resource);
                }
            }
        }
    }

    /// With a `compression` of its own, the bytes are compressed already. OpenShift reads none
    /// before 4.10.
    pub(crate) fn embed(&self, bytes: &[u8], resource: &mut Value) {
        let may_compress = bytes.len() >= COMPRESSED_FROM
            && self.spec.fcos > 0
            && self.spec.openshift.is_none_or(|minor| minor >= 10)
            && resource["compression"].is_null();
        let packed = may_compress.then(|| gzip(bytes).ok()).flatten();
        let packed = packed.filter(|packed| packed.len() < bytes.len());
        resource["source"] = json!(data_url::encode(packed.as_deref().unwrap_or(bytes)));
        if packed.is_some() {
            resource["compression"] = json!("gzip");
        }
    }

    /// Reads the units, drop-ins and SSH keys that lie in files.
    pub(crate) fn texts(&mut self, config: &mut Value) {
        for path in [
            "systemd.units[]",
            "systemd.units[].dropins[]",
            "systemd.quadlets[]",
            "systemd.quadlets[].dropins[]",
        ] {
            for (at, unit) in each(config, path) {
                let local = self.take(unit, &at, "contentsLocal", 5);
                let at = format!("{at}.contents_local");
                if !local.is_null() && !unit["contents"].is_null() {
                    self.refuse("conflict", &at, "may not be given beside contents");
                } else if let Some(text) = self.read_text(&local, &at) {
                    unit["contents"] = json!(text);
                }
            }
        }
        for (at, user) in each(config, "passwd.users[]") {
            let paths = self.take(user, &at, "sshAuthorizedKeysLocal", 5);
            let at = format!("{at}.ssh_authorized_keys_local");
            for (index, path) in self.list(&paths, &at).iter().enumerate() {
                let text = self.read_text(path, &format!("{at}[{index}]"));
                let keys = text.iter().flat_map(|text| text.lines());
                let keys = Vec::from_iter(keys.filter(|key| !key.is_empty()));
                crate::translate::complete(user, json!({"sshAuthorizedKeys": keys}));
            }
        }
    }
}

fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}
