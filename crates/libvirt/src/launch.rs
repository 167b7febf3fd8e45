//! A launch. The token decides the domain's UUID, so libvirt itself refuses a second domain for it.

use jiff::Timestamp;
use millwright_libvirt_spec::Spec;
use millwright_provider::{Error, FieldError, Launch, MACHINE_TAG, State};

use crate::domain::{Domain, NAMESPACE, Record, VERSION, identity};
use crate::network;
use crate::storage::Volumes;
use crate::virsh::{INPUT, Virsh, no_answer};
use crate::xml::{self, escape};

pub(crate) async fn launch(virsh: &Virsh, spec: &Spec, request: &Launch) -> Result<Domain, Error> {
    let (id, mac) = identity(&request.token);
    let name = request.machine.metadata.name.as_deref().unwrap_or_default();
    // A name is unique on a host, so an earlier attempt of this Machine's has this one.
    let earlier = match Domain::find(virsh, &id).await? {
        None if virsh.lists("list --all --name", name).await? => {
            let other = virsh.run("domuuid", &[("domain", name)]).await?;
            Some(Domain::read(virsh, other.trim()).await?)
        }
        found => found,
    };
    if let Some(mut domain) = earlier {
        let is_unfinished = domain.record.as_ref().is_some_and(|record| {
            !record.started && record.tags.get(MACHINE_TAG) == request.tags.get(MACHINE_TAG)
        });
        if is_unfinished && domain.state(virsh).await? == State::Stopped {
            domain.remove(virsh).await?;
        } else if domain.id == id {
            domain.update(virsh, |record| record.started = true).await?;
            return Ok(domain);
        } else {
            return Err(no_answer(format!(
                "the host has another domain named {name}"
            )));
        }
    }

    let hypervisor = hypervisor(virsh).await?;
    let volumes = Volumes::plan(virsh, spec, &id).await?;
    let address = network::free_address(virsh, spec).await?;
    let record = Record {
        version: VERSION,
        token: request.token.clone(),
        tags: request.tags.clone(),
        launched: Timestamp::now(),
        pool: spec.pool.clone(),
        started: false,
    };
    let [disk, user_data] = volumes.paths().map(|path| escape(&path));
    let definition = format!(
        include_str!("domain.xml"),
        hypervisor = escape(&hypervisor),
        name = escape(name),
        id = id,
        namespace = NAMESPACE,
        record = record.text(),
        memory = spec.memory_mib,
        cpus = spec.cpus,
        user_data = user_data,
        disk = disk,
        network = escape(&spec.network),
        mac = mac,
    );
    virsh
        .feed("define", &[INPUT], definition.as_bytes())
        .await?;
    let mut domain = Domain::read(virsh, &id).await?;
    volumes.create(virsh, &request.user_data.0).await?;
    network::reserve(virsh, &spec.network, &mac, name, address).await?;
    if spec.autostart {
        domain.run(virsh, "autostart").await?;
    }
    domain.run(virsh, "start").await?;
    domain.update(virsh, |record| record.started = true).await?;
    Ok(domain)
}

/// `kvm` where the host has it, or else `qemu`.
async fn hypervisor(virsh: &Virsh) -> Result<String, Error> {
    let capabilities = virsh.run("domcapabilities", &[]).await?;
    let document = xml::parse(&capabilities)?;
    let text = |name| xml::text(document.root_element(), name).unwrap_or_default();
    if text("arch") != "x86_64" {
        return Err(FieldError::invalid("uri", "only x86-64 hosts are supported").into());
    }
    Ok(text("domain").into())
}
