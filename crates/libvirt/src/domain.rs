//! A domain, and the record of its launch that we keep in its metadata.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeAddress;
use millwright_libvirt_spec::SCHEME;
use millwright_provider::{Error, Instance, State};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::network::{self, Networks};
use crate::virsh::{Virsh, no_answer};
use crate::{storage, xml};

pub(crate) const NAMESPACE: &str = "https://millwright.dev/libvirt";
pub(crate) const VERSION: u64 = 1;

/// It is stored as JSON, and holds no secret: whoever may list domains can read it.
#[derive(Deserialize, Serialize)]
pub(crate) struct Record {
    pub(crate) version: u64,
    pub(crate) token: String,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) launched: Timestamp,
    /// The storage pool of its volumes.
    pub(crate) pool: String,
    /// Whether it has ever been seen to run. Until then its disk holds nothing of value.
    pub(crate) started: bool,
}

impl Record {
    /// As the text of an element.
    pub(crate) fn text(&self) -> String {
        xml::escape(&serde_json::json!(self).to_string())
    }
}

pub(crate) struct Domain {
    pub(crate) id: String,
    pub(crate) name: String,
    /// Absent if somebody else has made the domain.
    pub(crate) record: Option<Record>,
    /// The network and the MAC address of its first interface.
    interface: Option<(String, String)>,
    definition: String,
}

/// The UUID and the MAC address of a token's domain.
pub(crate) fn identity(token: &str) -> (String, String) {
    let mut hash: [u8; 32] = Sha256::digest(token).into();
    // The version and variant of https://www.rfc-editor.org/rfc/rfc9562#name-uuid-version-8
    (hash[6], hash[8]) = (hash[6] & 0x0f | 0x80, hash[8] & 0x3f | 0x80);
    let uuid = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&hash[part]));
    let mac = Vec::from_iter(hash[16..21].iter().map(|byte| format!("{byte:02x}")));
    // 52 begins a locally administered address.
    (uuid.join("-"), format!("52:{}", mac.join(":")))
}

pub(crate) async fn ids(virsh: &Virsh) -> Result<Vec<String>, Error> {
    virsh.list("list --all --uuid").await
}

impl Domain {
    pub(crate) async fn find(virsh: &Virsh, id: &str) -> Result<Option<Self>, Error> {
        if !ids(virsh).await?.iter().any(|listed| listed == id) {
            return Ok(None);
        }
        Self::read(virsh, id).await.map(Some)
    }

    pub(crate) async fn read(virsh: &Virsh, id: &str) -> Result<Self, Error> {
        let definition = virsh.run("dumpxml --inactive", &[("domain", id)]).await?;
        let document = xml::parse(&definition)?;
        let root = document.root_element();
        let name = xml::text(root, "name").unwrap_or_default().to_owned();
        let mut elements = xml::all(root, "metadata/instance").into_iter();
        let stored = elements.find(|element| element.tag_name().namespace() == Some(NAMESPACE));
        let record = stored.map(|element| {
            let record = serde_json::from_str::<Record>(element.text().unwrap_or_default()).ok();
            record
                .filter(|record| record.version == VERSION)
                .ok_or_else(|| {
                    no_answer(format!(
                        "the metadata of domain {id} is damaged, or needs a newer millwright"
                    ))
                })
        });
        let interface = xml::all(root, "devices/interface")
            .into_iter()
            .find_map(|interface| {
                let network = xml::attribute(interface, "source", "network")?;
                Some((
                    network.into(),
                    xml::attribute(interface, "mac", "address")?.into(),
                ))
            });
        Ok(Self {
            id: id.into(),
            name,
            // A clone has its original's metadata, and would be swept away as a duplicate.
            record: record
                .transpose()?
                .filter(|record| identity(&record.token).0 == id),
            interface,
            definition,
        })
    }

    pub(crate) async fn run(&self, virsh: &Virsh, command: &str) -> Result<String, Error> {
        virsh.run(command, &[("domain", &self.id)]).await
    }

    pub(crate) async fn state(&self, virsh: &Virsh) -> Result<State, Error> {
        Ok(match self.run(virsh, "domstate").await?.trim() {
            "shut off" => State::Stopped,
            // QEMU is still there, but the guest does not run.
            "in shutdown" | "paused" | "pmsuspended" | "crashed" => State::Stopping,
            _ => State::Running,
        })
    }

    /// Changes its record, if it has one.
    pub(crate) async fn update(
        &mut self,
        virsh: &Virsh,
        change: impl FnOnce(&mut Record),
    ) -> Result<(), Error> {
        let Some(record) = &mut self.record else {
            return Ok(());
        };
        change(record);
        let element = format!("<instance>{}</instance>", record.text());
        let options = [
            ("domain", &*self.id),
            ("uri", NAMESPACE),
            ("key", "millwright"),
            ("set", &element),
        ];
        virsh.run("metadata --config", &options).await.map(drop)
    }

    /// Its addresses are those that its network reserves for it, and never the guest's own word.
    pub(crate) async fn describe(
        &self,
        virsh: &Virsh,
        networks: &mut Networks,
    ) -> Result<Instance, Error> {
        let reserved = match &self.interface {
            Some((network, mac)) => networks.address_of(virsh, network, mac).await?,
            None => None,
        };
        let addresses = [
            ("InternalIP", reserved.map(|address| address.to_string())),
            ("InternalDNS", Some(self.name.clone())),
            ("Hostname", Some(self.name.clone())),
        ];
        let addresses = addresses.into_iter().filter_map(|(type_, address)| {
            Some(NodeAddress {
                type_: type_.into(),
                address: address?,
            })
        });
        let mut instance = Instance {
            id: self.id.clone(),
            provider_id: format!("{SCHEME}{}", self.id),
            state: self.state(virsh).await?,
            addresses: addresses.collect(),
            ..Instance::default()
        };
        if let Some(record) = &self.record {
            (instance.token, instance.tags) = (record.token.clone(), record.tags.clone());
            instance.launched = record.launched;
        }
        Ok(instance)
    }

    pub(crate) async fn remove(&self, virsh: &Virsh) -> Result<(), Error> {
        if self.state(virsh).await? != State::Stopped {
            self.run(virsh, "destroy").await?;
        }
        match &self.record {
            Some(record) => storage::remove_ours(virsh, &record.pool, &self.id).await?,
            None => storage::remove_openshifts(virsh, &self.name, &self.definition).await?,
        }
        if let Some((network, mac)) = &self.interface {
            network::unreserve(virsh, network, mac).await?;
        }
        let undefine =
            "undefine --managed-save --snapshots-metadata --checkpoints-metadata --nvram";
        self.run(virsh, undefine).await.map(drop)
    }
}
