//! rpm-ostree. Each command builds on the deployment that the one before it staged.

use std::collections::BTreeSet;

use millwright_api::paths::PULL_SECRET;
use millwright_render::effect::Os;
use serde::Deserialize;

use super::ostree::{SCHEME, refspec};
use super::{Backend, Deployment, LONG, Request, objection_to_image, parse};
use crate::Host;
use crate::error::Result;
use crate::node::{Access, Node};
use crate::tools::{BRIEF, Tools};
use crate::view::View;

/// The prefix with which signatures are left to `/etc/containers/policy.json`.
const REGISTRY: &str = "ostree-unverified-registry:";
const UNPACKED: &str = "/run/millwright-extensions";
const REPOSITORY: &str = "/etc/yum.repos.d/millwright-extensions.repo";
const STOCK_KERNEL: &str =
    "kernel kernel-core kernel-modules kernel-modules-core kernel-modules-extra";

pub(super) struct RpmOstree;

#[derive(Deserialize)]
struct Status {
    deployments: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    checksum: String,
    serial: u32,
    osname: String,
    booted: bool,
    #[serde(default)]
    staged: bool,
    container_image_reference: Option<String>,
    origin: Option<String>,
}

impl Backend for RpmOstree {
    fn deployments(&self, tools: &dyn Tools) -> Result<Vec<Deployment>> {
        let json = tools.run(&["rpm-ostree", "status", "--json"], BRIEF)?;
        let deployment = |it: Entry| Deployment {
            id: format!("{}.{}", it.checksum, it.serial),
            stateroot: it.osname,
            image: (it.container_image_reference.as_deref().map(image_in))
                .or(it.origin.map(|origin| format!("{SCHEME}{origin}"))),
            booted: it.booted,
            staged: it.staged,
        };
        let status: Status = parse("rpm-ostree", &json)?;
        Ok(status.deployments.into_iter().map(deployment).collect())
    }

    fn objection(&self, field: &str, wanted: &Os) -> Option<String> {
        match field {
            "osImageURL" => {
                objection_to_image(wanted.image.as_ref().filter(|it| refspec(it).is_none()))
            }
            "kernelArguments" => None,
            _ => {
                let unknown = wanted
                    .extensions
                    .iter()
                    .find(|it| packages_of(it).is_none());
                let unknown = unknown.map(|it| format!("there is no extension {it:?}"));
                unknown.or(objection_to_image(wanted.extensions_image.as_ref()))
            }
        }
    }

    fn stage(&self, host: &Host, tools: &dyn Tools, request: &Request) -> Result<()> {
        host.lend_pull_secret()?;
        let Request { to, .. } = request;
        let has_packages = !to.extensions.is_empty() || to.kernel_type.is_some();
        let run = |words: Vec<String>| {
            let words = words.iter().map(String::as_str);
            let argv = ["rpm-ostree"]
                .into_iter()
                .chain(words)
                .chain(["--lock-finalization"]);
            tools.run(&argv.collect::<Vec<_>>(), LONG).map(drop)
        };
        let stage = || commands(request).into_iter().try_for_each(run);
        let Some(image) = to.extensions_image.as_ref().filter(|_| has_packages) else {
            return stage();
        };
        let outcome = unpack(host, tools, image).and_then(|()| stage());
        host.disk
            .remove(&View::new(&host.disk).locate(REPOSITORY)?)?;
        outcome.and(tools.run(&["rm", "-rf", UNPACKED], BRIEF).map(drop))
    }

    fn unstage(&self, tools: &dyn Tools) -> Result<()> {
        tools
            .run(&["rpm-ostree", "cleanup", "--pending"], LONG)
            .map(drop)
    }

    fn roll_back(&self, tools: &dyn Tools, _: usize) -> Result<()> {
        tools.run(&["rpm-ostree", "rollback"], LONG).map(drop)
    }
}

/// The image's name in `SIGNATURE-POLICY:TRANSPORT:NAME`.
fn image_in(reference: &str) -> String {
    let name = ["docker://", "registry:"]
        .iter()
        .find_map(|it| reference.split_once(it));
    name.map_or(reference, |it| it.1).into()
}

/// What is taken away goes before the new image, which may lack it, and what is added goes after.
fn commands(request: &Request) -> Vec<Vec<String>> {
    let Request { from, to, .. } = request;
    let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
    let with =
        |text: &str, rest: Vec<String>| (!rest.is_empty()).then(|| [words(text), rest].concat());
    let swap = |verb: &str, option: &str, os: &Os| {
        let packages = kernel_packages(os).map(|it| format!("--{option}={it}"));
        let changes = from.kernel_type != to.kernel_type;
        with(
            &format!("override {verb} {STOCK_KERNEL}"),
            packages.filter(|_| changes).collect(),
        )
    };
    let only_in = |one: &Os, other: &Os| {
        packages(one)
            .difference(&packages(other))
            .cloned()
            .collect()
    };
    let rebase = request.image.map(|image| match refspec(image) {
        Some(refspec) => refspec.into(),
        None => format!("{REGISTRY}{image}"),
    });
    let removed = from
        .kernel_arguments
        .iter()
        .map(|it| format!("--delete-if-present={it}"));
    let added = to
        .kernel_arguments
        .iter()
        .map(|it| format!("--append={it}"));
    let arguments = removed.chain(added).filter(|_| request.arguments.is_some());
    let commands = [
        swap("reset", "uninstall", from),
        with("uninstall --idempotent", only_in(from, to)),
        with("rebase", rebase.into_iter().collect()),
        with("kargs", arguments.collect()),
        swap("remove", "install", to),
        with("install --idempotent --allow-inactive", only_in(to, from)),
    ];
    commands.into_iter().flatten().collect()
}

fn kernel_packages(os: &Os) -> impl Iterator<Item = String> {
    let flavours = os
        .kernel_type
        .iter()
        .map(|it| if it == "realtime" { "rt" } else { "64k" });
    flavours.flat_map(|it| {
        ["core", "modules", "modules-extra"].map(|part| format!("kernel-{it}-{part}"))
    })
}

fn packages(os: &Os) -> BTreeSet<String> {
    let lists = os.extensions.iter().filter_map(|it| packages_of(it));
    lists
        .flat_map(|it| it.split(' '))
        .map(String::from)
        .collect()
}

fn packages_of(extension: &str) -> Option<&'static str> {
    Some(match extension {
        "ipsec" => "NetworkManager-libreswan libreswan",
        "kerberos" => "krb5-workstation libkadm5",
        "kernel-devel" => "kernel-devel kernel-headers",
        "sandboxed-containers" => "kata-containers",
        "sysstat" => "sysstat",
        "two-node-ha" => "pacemaker pcs fence-agents-all",
        "usbguard" => "usbguard",
        "wasm" => "crun-wasm",
        _ => return None,
    })
}

/// Makes the packages in an extensions image a repository of the machine's.
fn unpack(host: &Host, tools: &dyn Tools, image: &str) -> Result<()> {
    let (name, secret) = ("millwright-extensions", format!("--authfile={PULL_SECRET}"));
    let mut create = vec![
        "podman",
        "create",
        "--replace",
        "--network=none",
        "--name",
        name,
    ];
    create.extend(host.has(PULL_SECRET).then_some(secret.as_str()));
    create.extend([image, "true"]);
    let source = format!("{name}:/usr/share/rpm-ostree/extensions");
    for argv in [
        &create[..],
        &["rm", "-rf", UNPACKED],
        &["podman", "cp", &source, UNPACKED],
        &["podman", "rm", name],
    ] {
        tools.run(argv, LONG)?;
    }
    let text = format!("[{name}]\nbaseurl=file://{UNPACKED}\ngpgcheck=0\nmetadata_expire=0\n");
    let place = View::new(&host.disk).locate(REPOSITORY)?;
    host.put(&place, &Node::file(text.as_bytes(), Access::PUBLIC_FILE))
}
