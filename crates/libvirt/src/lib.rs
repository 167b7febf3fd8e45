//! libvirt as a cloud, through `virsh`. An instance is a domain; its ID is the domain's UUID.
//!
//! A domain is defined before all that belongs to it, and undefined after, so whatever a dropped
//! call leaves can be found. It shows in no answer until it has been started.

mod domain;
mod launch;
mod network;
mod storage;
mod virsh;
mod xml;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millwright_api::machine::Machine;
use millwright_libvirt_spec::{Rules, Spec, is_safe_uri};
use millwright_provider::{
    Access, CLUSTER_TAG, Capacity, Error, FieldError, Instance, Launch, MACHINE_TAG, Provider,
    ProviderSpec, Query, State, combine,
};
use tokio::sync::Mutex;

use self::domain::Domain;
use self::network::Networks;
use self::virsh::Virsh;

/// Launches the Machines whose provider spec has the kind `LibvirtMachineProviderConfig`.
pub struct Libvirt {
    virsh: PathBuf,
    abandon_after: SignedDuration,
    /// By URI. Calls to one host take turns, so two launches never pick the same address.
    turns: Mutex<BTreeMap<String, Arc<Mutex<()>>>>,
}

impl Default for Libvirt {
    /// The time is longer than a call may take, and shorter than a deleted Machine waits for its launch.
    fn default() -> Self {
        Self::new("virsh", SignedDuration::from_mins(3))
    }
}

impl Libvirt {
    /// A provider that runs this program as virsh. A search by cluster removes what a launch has
    /// left unfinished for `abandon_after`, by when libvirt must have ended the launch's last step.
    pub fn new(virsh: impl Into<PathBuf>, abandon_after: SignedDuration) -> Self {
        Self {
            virsh: virsh.into(),
            abandon_after,
            turns: Mutex::default(),
        }
    }

    async fn connect(&self, access: &Access) -> Result<Virsh, Error> {
        let uri = &access.region;
        // This may come from a Machine's record of its launch, which no validator has seen.
        if !is_safe_uri(uri) {
            return Err(FieldError::invalid("uri", "is not one that may be used").into());
        }
        let turn = self
            .turns
            .lock()
            .await
            .entry(uri.clone())
            .or_default()
            .clone();
        Ok(Virsh::new(&self.virsh, uri, turn.lock_owned().await))
    }

    /// Whether a domain's launch is over. One that was dropped is finished or removed here, since the
    /// controller does not repeat the launch of a Machine that has been deleted.
    async fn settle(&self, virsh: &Virsh, domain: &mut Domain) -> Result<bool, Error> {
        let Some(record) = domain.record.as_ref().filter(|record| !record.started) else {
            return Ok(true);
        };
        let age = Timestamp::now().duration_since(record.launched);
        if domain.state(virsh).await? != State::Stopped {
            domain.update(virsh, |record| record.started = true).await?;
            return Ok(true);
        }
        if age >= self.abandon_after {
            domain.remove(virsh).await?;
            tracing::info!(
                "removed the domain {}, whose launch was never finished",
                domain.name
            );
        }
        Ok(false)
    }
}

fn spec_of(machine: &Machine) -> Result<Spec, Error> {
    let errors = match Spec::of(machine) {
        Ok(spec) => return Ok(spec),
        Err(errors) => combine(errors).err(),
    };
    Err(errors
        .unwrap_or_else(|| FieldError::invalid("", "is not valid"))
        .into())
}

impl Provider for Libvirt {
    const SPEC: &'static dyn ProviderSpec = &Rules;

    async fn launch(&self, access: &Access, request: &Launch) -> Result<Instance, Error> {
        let spec = spec_of(&request.machine)?;
        let virsh = self.connect(access).await?;
        let domain = launch::launch(&virsh, &spec, request).await?;
        domain.describe(&virsh, &mut Networks::default()).await
    }

    async fn find(&self, access: &Access, query: &Query) -> Result<Vec<Instance>, Error> {
        let virsh = self.connect(access).await?;
        let (mut found, mut networks) = (Vec::new(), Networks::default());
        for id in domain::ids(&virsh).await? {
            if matches!(query, Query::Ids(ids) if !ids.contains(&id)) {
                continue;
            }
            let mut domain = Domain::read(&virsh, &id).await?;
            let cluster = domain
                .record
                .as_ref()
                .and_then(|record| record.tags.get(CLUSTER_TAG));
            if matches!(query, Query::Cluster(uid) if cluster != Some(uid)) {
                continue;
            }
            if self.settle(&virsh, &mut domain).await? {
                found.push(domain.describe(&virsh, &mut networks).await?);
            }
        }
        Ok(found)
    }

    async fn terminate(&self, access: &Access, id: &str) -> Result<(), Error> {
        let virsh = self.connect(access).await?;
        match Domain::find(&virsh, id).await? {
            Some(domain) => domain.remove(&virsh).await,
            None => Ok(()),
        }
    }

    async fn release(&self, access: &Access, id: &str) -> Result<(), Error> {
        let virsh = self.connect(access).await?;
        let Some(mut domain) = Domain::find(&virsh, id).await? else {
            return Ok(());
        };
        let is_ours = |key: &str| [CLUSTER_TAG, MACHINE_TAG].contains(&key);
        domain
            .update(&virsh, |record| record.tags.retain(|key, _| !is_ours(key)))
            .await
    }

    /// There are no load balancers, and a spec has no tags.
    async fn attach(&self, _: &Access, _: &Machine, _: &Instance) -> Result<(), Error> {
        Ok(())
    }

    async fn detach(&self, _: &Access, _: &Machine, _: &Instance) -> Result<(), Error> {
        Ok(())
    }

    async fn capacity(&self, _: &Access, machine: &Machine) -> Result<Option<Capacity>, Error> {
        let spec = spec_of(machine)?;
        Ok(Some(Capacity {
            cpus: spec.cpus,
            memory_mib: spec.memory_mib,
            gpus: 0,
            architecture: "amd64".into(),
        }))
    }
}
