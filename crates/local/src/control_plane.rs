//! The control plane's command lines, and the files that they name.
//!
//! Paths are relative to the cluster's folder.

use std::net::{Ipv4Addr, SocketAddr};

use millwright_generate::Tokens;
use serde_json::json;

use crate::Result;
use crate::folder::{Folder, Record, write};
use crate::pki::Authority;
use crate::tokens::BOOTSTRAPPER;

// Each cluster has an address of its own, so the ports are fixed. They are not the usual ones,
// which another cluster on this machine may have taken on every address.
pub(crate) const API_PORT: u16 = 21443;
const CONFIG_PORT: u16 = 21623;
/// Real nodes have a network to themselves, and generated user data names the usual port.
const USUAL_CONFIG_PORT: u16 = millwright_generate::UserData::PORT;

pub(crate) const SERVICE_NETWORK: &str = "10.214.0.0/24";
/// The Service `kubernetes`, which is the one that real nodes and their pods can reach.
pub(crate) const API_SERVICE: (Ipv4Addr, u16) = (Ipv4Addr::new(10, 214, 0, 1), 443);

/// etcd has no authentication, so it listens only on sockets in the private folder. It wants their
/// names to look like a host and a port.
pub(crate) const ETCD_SOCKET: &str = "etcd:1";

/// A program of the control plane.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Controller,
    Server,
    Provider,
}

impl Part {
    /// The name of its log, and of its user.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Controller => "millwright-controller",
            Self::Server => "millwright-server",
            Self::Provider => "millwright-provider",
        }
    }

    pub(crate) fn argv(self, folder: &Folder, record: &Record) -> Vec<String> {
        let (program, more) = match self {
            Self::Controller => (folder.binary(), &record.controller_args[..]),
            Self::Server | Self::Provider => (folder.binary(), &[][..]),
            _ => (record.tools.join(self.name()), &[][..]),
        };
        let flags = self.flags(record);
        let words = flags
            .split_whitespace()
            .map(String::from)
            .chain(more.iter().cloned());
        [program.to_string_lossy().into_owned()]
            .into_iter()
            .chain(words)
            .collect()
    }

    fn flags(self, record: &Record) -> String {
        let address = record.address;
        let kubeconfig = format!("--kubeconfig=pki/{}.kubeconfig", self.name());
        match self {
            Self::Etcd => format!(
                "--data-dir=etcd --unsafe-no-fsync --log-level=warn --enable-grpc-gateway=false
                 --heartbeat-interval=20 --election-timeout=100
                 --listen-client-urls=unix://{ETCD_SOCKET} --advertise-client-urls=unix://{ETCD_SOCKET}
                 --listen-peer-urls=unix://etcd:2 --initial-advertise-peer-urls=unix://etcd:2
                 --initial-cluster=default=unix://etcd:2"
            ),
            Self::ApiServer => format!(
                "--etcd-servers=unix://{ETCD_SOCKET} --bind-address={address} --secure-port={API_PORT}
                 --advertise-address={address} --endpoint-reconciler-type=none
                 --service-cluster-ip-range={SERVICE_NETWORK} --allow-privileged --enable-aggregator-routing
                 --tls-cert-file=pki/server.crt --tls-private-key-file=pki/server.key
                 --client-ca-file=pki/ca.crt --enable-bootstrap-token-auth
                 --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
                 --service-account-issuer=https://{address}:{API_PORT}
                 --service-account-key-file=pki/tokens.pub --service-account-signing-key-file=pki/tokens.key
                 --kubelet-client-certificate=pki/admin.crt --kubelet-client-key=pki/admin.key
                 --kubelet-preferred-address-types=InternalIP
                 --audit-policy-file=audit-policy.json --audit-log-path=logs/audit.log
                 --audit-log-maxsize=100 --audit-log-maxbackup=1"
            ),
            // A new node takes no pods until the next round of the node monitor.
            Self::ControllerManager => format!(
                "{kubeconfig} --secure-port=0 --leader-elect=false --node-monitor-period=1s
                 --root-ca-file=pki/ca.crt --service-account-private-key-file=pki/tokens.key
                 --cluster-signing-cert-file=pki/ca.crt --cluster-signing-key-file=pki/ca.key
                 --flex-volume-plugin-dir=flex-volumes"
            ),
            Self::Scheduler => format!("{kubeconfig} --secure-port=0 --leader-elect=false"),
            Self::Controller => format!("controller {kubeconfig}"),
            Self::Provider => format!("local provide --dir=. {kubeconfig}"),
            Self::Server => format!(
                "server {kubeconfig} --listen={} --tls-cert=pki/server.crt --tls-key=pki/server.key
                 --bootstrap-account={}/{BOOTSTRAPPER} --api-server=https://{} --api-ca=pki/ca.crt",
                record.config_server(),
                Tokens::NAMESPACE,
                record.api_server(),
            ),
        }
    }
}

/// Writes all that the command lines name, and a kubeconfig for the host that points at `front`.
pub(crate) fn write_files(folder: &Folder, record: &Record, front: SocketAddr) -> Result<()> {
    let authority = Authority::create(folder)?;
    authority.server(record.address)?.save(folder, "server")?;
    let admin = authority.user("admin", "system:masters")?;
    admin.save(folder, "admin")?;
    authority.write_kubeconfig(&folder.kubeconfig(), front, admin.credentials())?;
    for part in [
        Part::ControllerManager,
        Part::Scheduler,
        Part::Controller,
        Part::Server,
        Part::Provider,
    ] {
        let user = authority.user(part.name(), "system:masters")?.credentials();
        authority.write_kubeconfig(
            &folder.kubeconfig_of(part.name()),
            record.api_server(),
            user,
        )?;
    }
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
    });
    write(&folder.join("audit-policy.json"), policy.to_string())
}

impl Record {
    /// Where the API server listens, as nodes see it.
    pub(crate) fn api_server(&self) -> SocketAddr {
        (self.address, API_PORT).into()
    }

    pub(crate) fn server_url(&self) -> String {
        format!("https://{}", self.config_server())
    }

    pub(crate) fn config_server(&self) -> SocketAddr {
        let port = self
            .containers
            .as_ref()
            .map_or(CONFIG_PORT, |_| USUAL_CONFIG_PORT);
        (self.address, port).into()
    }
}
