//! Starting a cluster. Whether that fails or is cancelled, nothing of it is left but the cache.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use millwright_api::MachineConfigPool;
use millwright_api::node_config::NodeConfig;

use crate::cache::Cache;
use crate::control_plane::{self, ETCD_SOCKET, Part};
use crate::error::At;
use crate::folder::{Containers, Folder, Record, VERSION, uuid};
use crate::objects::create_namespace;
use crate::owner::Owner;
use crate::progress::Progress;
use crate::{
    Cluster, Error, Nodes, Options, Result, access, cgroup, containers, image, kubeadm, protocol,
    tools,
};

/// The bridge of a cluster with real nodes. Each such cluster has a network namespace to itself.
const HUB: Ipv4Addr = Ipv4Addr::new(10, 213, 0, 1);

impl Cluster {
    /// Starts a cluster, after fetching what the cache lacks, and waits until its nodes are ready.
    ///
    /// It is removed when the result is dropped or this process dies, unless it is
    /// [detached](Self::detach). A panic keeps its folder, for the logs.
    pub async fn start(options: Options) -> Result<Self> {
        let progress = Progress(options.progress);
        let temporary = std::env::temp_dir().join(format!("millwright-{}", &uuid()?[..8]));
        let folder = Folder::new(options.dir.as_ref().unwrap_or(&temporary))?;
        let mut owner = Owner::claim(&folder)?;

        let front = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("listen on", "127.0.0.1")?;
        let front_address = front.local_addr().at("listen on", "127.0.0.1")?;
        let record = prepare(&options, &folder, front_address.port()).await?;

        let step = options
            .kubeadm
            .is_none()
            .then(|| progress.step("Starting the control plane"));
        folder.save(&record)?;
        let link = folder.join("bin/kubectl");
        std::os::unix::fs::symlink(record.tools.join("kubectl"), &link).at("create", &link)?;
        control_plane::write_files(&folder, &record, front_address)?;
        owner.spawn(&options.binary, front, record.containers.is_some())?;
        let cluster = Self::attach(folder, record, Some(owner)).await?;
        let supervisor = || async { protocol::connect(&cluster.folder).await.map(|_| true) };
        cluster.wait("the supervisor to start", supervisor).await?;
        if let (Some(control_planes), Nodes::Real(workers)) = (options.kubeadm, options.nodes) {
            drop(step);
            cluster
                .start_kubeadm(&options, control_planes.into(), workers)
                .await?;
            return Ok(cluster);
        }
        cluster.start_api_server().await?;
        cluster.start_controllers(&options).await?;
        drop(step);

        let (kind, count) = match options.nodes {
            Nodes::Real(count) => ("real", count),
            Nodes::Light(count) => ("light", count),
        };
        let plural = if count == 1 { "" } else { "s" };
        let title = format!("Booting {count} {kind} node{plural}");
        let _step = (count > 0).then(|| progress.step(&title));
        if options.machine_set {
            cluster.start_machine_set(count).await?;
        } else {
            let names: Vec<_> = (0..count).map(|index| format!("worker-{index}")).collect();
            try_join_all(names.iter().map(|name| cluster.add_node(name))).await?;
        }
        Ok(cluster)
    }

    async fn start_api_server(&self) -> Result<()> {
        self.start_storage().await?;
        access::admit_nodes(&self.client(), &self.folder, &self.record).await?;
        if self.record.has_server {
            self.create_tokens().await?;
        }
        Ok(())
    }

    /// Stops the API server and etcd, hands etcd's data folder over to be copied or replaced, and
    /// starts both again.
    pub async fn while_etcd_is_down(&self, work: impl FnOnce(&std::path::Path)) -> Result<()> {
        for part in [Part::ApiServer, Part::Etcd] {
            let name = part.name().into();
            self.call(protocol::Request::Kill { name }).await?;
        }
        work(&self.folder.join("etcd"));
        self.start_storage().await
    }

    async fn start_storage(&self) -> Result<()> {
        self.start_part(Part::Etcd).await?;
        self.wait("etcd to start", || async {
            Ok(self.folder.join(ETCD_SOCKET).exists())
        })
        .await?;
        self.start_part(Part::ApiServer).await?;
        let is_ready = || async {
            let request = kube::core::Request::new("").get("readyz", &Default::default());
            self.client()
                .request_text(request.map_err(kube::Error::BuildRequest)?)
                .await?;
            // The API server makes its namespaces in the background, and this one last.
            Api::<Namespace>::all(self.client()).get("default").await?;
            Ok(true)
        };
        self.wait("the API server to be ready", is_ready).await
    }

    async fn start_controllers(&self, options: &Options) -> Result<()> {
        self.install(&options.crds).await?;
        if !options.crds.is_empty() {
            access::admit_agents(&self.client()).await?;
            create_namespace(&self.client(), NodeConfig::NAMESPACE).await?;
        }
        if options.settings && self.has_real_nodes() {
            self.create_settings().await?;
        }
        for (part, wanted) in [
            (Part::Controller, options.controller),
            (Part::Server, options.server),
            (Part::Provider, options.machine_set),
            (Part::ControllerManager, options.kube_controllers),
            (Part::Scheduler, options.kube_controllers),
        ] {
            if wanted {
                self.start_part(part).await?;
            }
        }
        if options.kube_controllers {
            let accounts = Api::<ServiceAccount>::default_namespaced(self.client());
            let has_account = || async { Ok(accounts.get_opt("default").await?.is_some()) };
            self.wait("the controller manager to start", has_account)
                .await?;
        }
        if options.controller {
            let pools = Api::<MachineConfigPool>::all(self.client());
            let is_rendered = || async { Ok(pools.get("worker").await?.target().is_some()) };
            self.wait("the controller to render the worker pool", is_rendered)
                .await?;
        }
        Ok(())
    }

    async fn install(&self, crds: &[CustomResourceDefinition]) -> Result<()> {
        let api = Api::<CustomResourceDefinition>::all(self.client());
        for crd in crds {
            api.create(&Default::default(), crd).await?;
        }
        // Even an established kind answers 429 until the API server has filled its cache of it.
        for crd in crds.iter().map(|it| &it.spec) {
            let version = crd.versions.first().map_or("", |it| &it.name);
            let kind = GroupVersionKind::gvk(&crd.group, version, &crd.names.kind);
            let resource = ApiResource::from_gvk_with_plural(&kind, &crd.names.plural);
            let objects = Api::<DynamicObject>::all_with(self.client(), &resource);
            let is_served = || async { Ok(objects.list(&Default::default()).await.map(|_| true)?) };
            self.wait(&format!("{} to be served", resource.plural), is_served)
                .await?;
        }
        Ok(())
    }
}

/// Gets all that the cluster needs from the host and the cache.
async fn prepare(options: &Options, folder: &Folder, front_port: u16) -> Result<Record> {
    let cache = Cache::locate(Progress(options.progress))?;
    let cgroup_mount = match options.nodes {
        Nodes::Real(_) => Some(containers::prepare(&cache, options.ask).await?),
        Nodes::Light(_) => None,
    };
    let tools = tools::fetch(&cache).await?;
    // The port is ours for as long as the cluster runs, and so is an address made from it.
    let [high, low] = front_port.to_be_bytes();
    let mut record = Record {
        version: VERSION,
        address: Ipv4Addr::new(127, 213, high, low),
        tools,
        controller_args: options.controller_args.clone(),
        has_server: options.server,
        has_machine_set: options.machine_set,
        control_planes: options.kubeadm,
        containers: None,
    };
    if let Some(cgroup_mount) = cgroup_mount {
        outside_run(&folder.0)?;
        outside_run(&record.tools)?;
        cgroup::sweep()?;
        let image = match options.kubeadm {
            Some(_) => kubeadm::image::build(&cache, &record.tools).await?,
            None => image::build(&cache, &record.tools).await?,
        };
        let cgroup = format!("{}{}", cgroup::PREFIX, &uuid()?[..8]);
        record.containers = Some(Containers {
            image,
            cgroup_mount,
            cgroup,
        });
        record.address = HUB;
    }
    Ok(record)
}

/// The supervisor of real nodes has a `/run` of its own, and cannot see the host's.
fn outside_run(dir: &Path) -> Result<()> {
    if dir.canonicalize().at("resolve", dir)?.starts_with("/run") {
        return Err(Error::Refused(format!(
            "real nodes cannot use {}, as it is in /run",
            dir.display()
        )));
    }
    Ok(())
}
