//! A machine's two volumes: its disk, over a base image, and its user data. Only their owner may read
//! them, and libvirt lends them to QEMU while the domain runs.

use millwright_libvirt_spec::{Spec, is_uuid};
use millwright_provider::{Error, FieldError};

use crate::virsh::{INPUT, Virsh, no_answer};
use crate::xml::{self, escape};

const PREFIX: &str = "machine-";
const POOLS: &str = "pool-list --all --name";

/// The names of a domain's disk and user data.
fn names(id: &str) -> [String; 2] {
    ["qcow2", "ign"].map(|extension| format!("{PREFIX}{id}.{extension}"))
}

fn is_a_machines(name: &str) -> bool {
    let id = name
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.split('.').next());
    id.is_some_and(is_uuid)
}

/// The name and the path of each volume in a pool, but for those with a space in them.
async fn volumes(virsh: &Virsh, pool: &str) -> Result<Vec<(String, String)>, Error> {
    let table = virsh.run("vol-list", &[("pool", pool)]).await?;
    let rows = table
        .lines()
        .filter_map(|row| match Vec::from_iter(row.split_whitespace())[..] {
            [name, path] => Some((name.into(), path.into())),
            _ => None,
        });
    Ok(rows.collect())
}

/// The volumes that a domain is to get.
pub(crate) struct Volumes<'a> {
    pool: &'a str,
    folder: String,
    names: [String; 2],
    size: u64,
    base_path: String,
    base_format: String,
}

impl<'a> Volumes<'a> {
    /// Looks up the pool and the base image, and makes nothing.
    pub(crate) async fn plan(virsh: &Virsh, spec: &'a Spec, id: &str) -> Result<Self, Error> {
        let (pool, base) = (&*spec.pool, &spec.base_volume);
        let bad_pool =
            |why| FieldError::invalid("volume.poolName", format!("the storage pool {pool} {why}"));
        let bad_base = |why| FieldError::invalid("volume.baseVolumeID", format!("{base} {why}"));
        if !virsh.lists(POOLS, pool).await? {
            return Err(bad_pool("does not exist").into());
        }
        let definition = virsh.run("pool-dumpxml", &[("pool", pool)]).await?;
        let document = xml::parse(&definition)?;
        let root = document.root_element();
        let has_files = matches!(root.attribute("type"), Some("dir" | "fs" | "netfs"));
        let folder = xml::text(root, "target/path").filter(|_| has_files);
        let folder = folder.ok_or_else(|| bad_pool("is not a folder"))?.into();

        // libvirt does not notice an image that was copied into the folder.
        virsh.run("pool-refresh", &[("pool", pool)]).await?;
        let mut all = volumes(virsh, pool).await?.into_iter();
        let found = all.find(|(name, path)| name == base || path == base);
        let (name, base_path) =
            found.ok_or_else(|| bad_base(format!("is not in the storage pool {pool}")))?;
        if is_a_machines(&name) {
            return Err(bad_base("belongs to another machine".into()).into());
        }
        let definition = virsh
            .run("vol-dumpxml", &[("pool", pool), ("vol", &name)])
            .await?;
        let document = xml::parse(&definition)?;
        let root = document.root_element();
        let size = xml::text(root, "capacity").and_then(|bytes| bytes.parse::<u64>().ok());
        let size = size.ok_or_else(|| no_answer(format!("libvirt gives no size for {name}")))?;
        Ok(Self {
            pool,
            folder,
            names: names(id),
            size: size.max(spec.volume_size),
            base_path,
            base_format: xml::attribute(root, "target/format", "type")
                .unwrap_or("raw")
                .into(),
        })
    }

    /// Where the disk and the user data will be.
    pub(crate) fn paths(&self) -> [String; 2] {
        self.names
            .each_ref()
            .map(|name| format!("{}/{name}", self.folder))
    }

    pub(crate) async fn create(&self, virsh: &Virsh, user_data: &[u8]) -> Result<(), Error> {
        let [disk, config] = &self.names;
        let base = format!(
            "<backingStore><path>{}</path><format type='{}'/></backingStore>",
            escape(&self.base_path),
            escape(&self.base_format)
        );
        for (name, size, format, more) in [
            (disk, self.size, "qcow2", &*base),
            (config, user_data.len() as u64, "raw", ""),
        ] {
            let definition = format!(
                "<volume><name>{name}</name><capacity>{size}</capacity><allocation>0</allocation>{more}\
                 <target><format type='{format}'/><permissions><mode>0600</mode></permissions></target></volume>"
            );
            virsh
                .feed(
                    "vol-create",
                    &[("pool", self.pool), INPUT],
                    definition.as_bytes(),
                )
                .await?;
        }
        let options = [("pool", self.pool), ("vol", config), INPUT];
        virsh
            .feed("vol-upload", &options, user_data)
            .await
            .map(drop)
    }
}

/// A pool that is stopped is an error, since its volumes are still there.
pub(crate) async fn remove_ours(virsh: &Virsh, pool: &str, id: &str) -> Result<(), Error> {
    if !virsh.lists(POOLS, pool).await? {
        return Ok(());
    }
    remove(virsh, pool, |name, _| {
        names(id).iter().any(|ours| ours == name)
    })
    .await
}

/// Removes the volumes that a domain uses and that have the names which OpenShift's provider gives:
/// <https://github.com/openshift/cluster-api-provider-libvirt/blob/a336f0b5/pkg/cloud/libvirt/actuators/machine/actuator.go>
pub(crate) async fn remove_openshifts(
    virsh: &Virsh,
    domain: &str,
    definition: &str,
) -> Result<(), Error> {
    let is_its_own = |name: &str, path: &str| {
        matches!(
            name.strip_prefix(domain),
            Some("" | ".ignition" | "_cloud-init")
        ) && definition.contains(&format!("{path}'"))
    };
    for pool in virsh.list("pool-list --name").await? {
        remove(virsh, &pool, is_its_own).await?;
    }
    Ok(())
}

async fn remove(
    virsh: &Virsh,
    pool: &str,
    is_chosen: impl Fn(&str, &str) -> bool,
) -> Result<(), Error> {
    for (name, path) in volumes(virsh, pool).await? {
        if is_chosen(&name, &path) {
            virsh
                .run("vol-delete", &[("pool", pool), ("vol", &name)])
                .await?;
        }
    }
    Ok(())
}
