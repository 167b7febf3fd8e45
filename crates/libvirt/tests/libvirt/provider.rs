//! The provider's calls. Its guests have an empty disk.

use std::fs;
use std::os::unix::fs::MetadataExt;

use jiff::SignedDuration;
use millwright_api::machine::{Machine, keys};
use millwright_libvirt_spec::KIND;
use millwright_provider::{
    Access, CLUSTER_TAG, Error, Launch, MACHINE_TAG, Provider, Query, Reason, Sensitive, State,
    contract,
};
use serde_json::json;

use crate::host::{Host, URI};

const USER_DATA: &str = r#"{"token": "for-this-machine-alone"}"#;
const NOTHING: [usize; 4] = [0; 4];
const ONE_MACHINE: [usize; 4] = [1, 2, 1, 1];

async fn host() -> Host {
    let host = Host::start(None).await;
    host.virsh("vol-create-as default base 1M --format qcow2")
        .await;
    host
}

fn access() -> Access {
    Access {
        region: URI.into(),
        ..Access::default()
    }
}

fn cluster() -> Query {
    Query::Cluster("cluster".into())
}

fn request(name: &str) -> Launch {
    let mut machine = Machine::default();
    machine.metadata.name = Some(name.into());
    machine.metadata.labels = Some([(keys::CLUSTER.into(), "test".into())].into());
    machine.spec.provider_spec.value = json!({
        "kind": KIND, "domainMemory": 64, "domainVcpu": 1, "autostart": true,
        "volume": {"baseVolumeID": "base", "volumeSize": "1Gi"},
    });
    Launch {
        machine,
        token: format!("{name}'<&\"-0"),
        tags: [
            (CLUSTER_TAG.into(), "cluster".into()),
            (MACHINE_TAG.into(), name.into()),
        ]
        .into(),
        user_data: Sensitive(USER_DATA.into()),
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_it_keeps_the_contract() {
    let host = host().await;
    let (provider, machine) = (host.provider(SignedDuration::MAX), request("a").machine);
    contract::check(&provider, &access(), &machine, USER_DATA.as_bytes())
        .await
        .unwrap();
    assert_eq!(host.census().await, NOTHING);
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_no_lost_reply_doubles_or_leaks_anything() {
    let host = host().await;
    let (access, request) = (access(), request("a"));
    let (patient, impatient) = (
        host.provider(SignedDuration::MAX),
        host.provider(SignedDuration::ZERO),
    );
    for change in 1.. {
        // The launch is repeated, and so is the termination.
        host.lose_reply(change);
        if patient.launch(&access, &request).await.is_ok() {
            assert!(change > 9, "a launch makes nine changes");
            break;
        }
        let instance = patient.launch(&access, &request).await.unwrap();
        assert_eq!(
            (instance.state, host.census().await),
            (State::Running, ONE_MACHINE),
            "{change}"
        );
        host.lose_reply(change);
        if patient.terminate(&access, &instance.id).await.is_err() {
            patient.terminate(&access, &instance.id).await.unwrap();
        }
        assert_eq!(host.census().await, NOTHING, "{change}");

        // Nobody repeats it. What has started is shown, and the rest is hidden and then removed.
        host.lose_reply(change);
        patient.launch(&access, &request).await.unwrap_err();
        let shown = patient.find(&access, &cluster()).await.unwrap();
        assert_eq!(host.census().await[0], 1, "{change}");
        if let [instance] = &shown[..] {
            assert_eq!(instance.state, State::Running, "{change}");
            host.virsh("destroy a").await;
            let kept = impatient.find(&access, &cluster()).await.unwrap();
            assert_eq!(
                (kept[0].state, host.census().await),
                (State::Stopped, ONE_MACHINE)
            );
            patient.terminate(&access, &instance.id).await.unwrap();
        }
        assert_eq!(impatient.find(&access, &cluster()).await, Ok(vec![]));
        assert_eq!(host.census().await, NOTHING, "{change}");
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_a_machine_gets_its_spec_and_keeps_its_user_data_to_itself() {
    let host = host().await;
    let (provider, access) = (host.provider(SignedDuration::ZERO), access());
    let (first, mut second) = (request("a"), request("b"));
    second.machine.spec.provider_spec.value["volume"]["baseVolumeID"] =
        json!("/var/lib/libvirt/images/base");
    let (one, other) = tokio::join!(
        provider.launch(&access, &first),
        provider.launch(&access, &second)
    );
    let (one, other) = (one.unwrap(), other.unwrap());
    let mut addresses = [&one, &other].map(|instance| &*instance.addresses[0].address);
    addresses.sort();
    assert_eq!(addresses, ["10.216.0.98", "10.216.0.99"]);
    assert_eq!(one.token, first.token);
    assert_eq!(
        host.virsh("list --autostart --name").await.lines().count(),
        2
    );
    assert!(host.virsh("domblkinfo a vda").await.contains("1073741824"));

    let stored = host.path(&format!("pool/machine-{}.ign", one.id));
    assert_eq!(fs::read_to_string(stored).unwrap(), USER_DATA);
    for volume in host.volumes() {
        assert_eq!(volume.metadata().unwrap().mode() & 0o777, 0o600);
    }
    let command_line = fs::read_to_string(host.path("logs/qemu/a.log")).unwrap();
    for public in [host.virsh("dumpxml a").await, command_line] {
        assert!(public.contains("opt/com.coreos/config") && !public.contains("for-this-machine"));
    }

    // Somebody's copy of a domain is not ours.
    let clone = host
        .virsh("dumpxml a --inactive")
        .await
        .replace("<name>a<", "<name>copy<");
    let clone = clone.replace(&format!("<uuid>{}</uuid>", one.id), "");
    fs::write(host.path("logs/clone.xml"), clone).unwrap();
    host.virsh("define /var/log/libvirt/clone.xml").await;
    assert_eq!(provider.find(&access, &cluster()).await.unwrap().len(), 2);

    let mut third = request("c");
    third.machine.spec.provider_spec.value["volume"]["baseVolumeID"] =
        json!(format!("machine-{}.qcow2", one.id));
    let refusal = provider.launch(&access, &third).await.unwrap_err();
    assert!(
        refusal.to_string().ends_with("belongs to another machine"),
        "{refusal}"
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_what_the_host_lacks_is_named_and_what_others_own_is_spared() {
    let host = host().await;
    let (provider, access) = (host.provider(SignedDuration::ZERO), access());
    for (field, value) in [
        ("volume.poolName", "none"),
        ("volume.baseVolumeID", "--help"),
        ("networkInterfaceName", "none"),
        ("networkInterfaceAddress", "10.0.0.0/24"),
    ] {
        let mut request = request("a");
        let spec = &mut request.machine.spec.provider_spec.value;
        *field.split('.').fold(spec, |spec, name| &mut spec[name]) = value.into();
        let refusal = provider.launch(&access, &request).await.unwrap_err();
        assert!(
            matches!(&refusal, Error::Invalid(error) if error.field == field),
            "{refusal}"
        );
    }
    let mut crowded = request("a");
    crowded.machine.spec.provider_spec.value["networkInterfaceAddress"] = json!("10.216.0.1/32");
    let refusal = provider.launch(&access, &crowded).await;
    assert!(matches!(
        refusal,
        Err(Error::Transient(Reason::Capacity, _))
    ));
    assert_eq!(host.census().await, NOTHING);

    // A domain with the names that OpenShift's provider gives, and a disk that somebody has added.
    let disks = ["a", "a.ignition", "data"]
        .iter()
        .zip(["vda", "vdb", "vdc"]);
    let mut devices = String::new();
    for (name, device) in disks {
        host.virsh(&format!("vol-create-as default {name} 1M"))
            .await;
        devices += &format!(
            "<disk type='file'><source file='/var/lib/libvirt/images/{name}'/><target dev='{device}'/></disk>"
        );
    }
    let domain = format!(
        "<domain type='qemu'><name>a</name><memory>65536</memory><os><type>hvm</type></os><devices>{devices}</devices></domain>"
    );
    fs::write(host.path("logs/domain.xml"), domain).unwrap();
    host.virsh("define /var/log/libvirt/domain.xml").await;
    let refusal = provider.launch(&access, &request("a")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "the host has another domain named a");
    assert_eq!(provider.find(&access, &cluster()).await, Ok(vec![]));
    provider.terminate(&access, "a").await.unwrap();
    assert_eq!(host.census().await, [1, 3, 0, 0]);

    let id = host.virsh("domuuid a").await;
    let found = provider.find(&access, &Query::Ids(vec![id.clone()])).await;
    assert_eq!(found.unwrap()[0].state, State::Stopped);
    provider.terminate(&access, &id).await.unwrap();
    assert_eq!(
        (host.census().await[0], host.volumes()),
        (0, vec![host.path("pool/data")])
    );
}

#[tokio::test]
async fn a_missing_virsh_and_a_forbidden_uri_are_errors_and_no_absence() {
    let dir = tempfile::tempdir().unwrap();
    let provider = millwright_libvirt::Libvirt::new(dir.path().join("virsh"), SignedDuration::ZERO);
    let missing = provider.find(&access(), &cluster()).await.unwrap_err();
    assert!(missing.to_string().starts_with("cannot run "), "{missing}");
    let forbidden = Access {
        region: "qemu+ext:///system".into(),
        ..access()
    };
    let refusal = provider.find(&forbidden, &cluster()).await;
    assert!(matches!(refusal, Err(Error::Invalid(error)) if error.field == "uri"));
}
