//! A test's own AWS: moto behind the proxy, with a VPC in it.
//!
//! Whatever runs the SDK has the proxy as its only endpoint and instance metadata switched off, so
//! not even a fault in the provider can reach anything else. A process cannot safely change its own
//! environment, and so each test runs again in a process of its own.

use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::sync::Arc;

use crate::moto::{Moto, REGION, installed_python};
use crate::proxy::{Params, Proxy};

const INSIDE: &str = "MILLWRIGHT_TEST_SEALED";

pub(crate) struct Cloud {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) vpc: String,
    /// Two in `us-east-1a`, then one in `us-east-1b`. Each has the tag `Name=private`.
    pub(crate) subnets: Vec<String>,
    /// With the tags `Name=node` and `Name=lb`.
    pub(crate) groups: Vec<String>,
}

/// Leaves a command no way to AWS but `url`. Its own identity is the key `AMBIENT`.
pub(crate) fn seal(command: &mut Command, url: &str) {
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_"))
    {
        command.env_remove(name);
    }
    let direct = format!(
        "127.0.0.1,{}",
        std::env::var("NO_PROXY").unwrap_or_default()
    );
    command.envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", url),
        ("AWS_ACCESS_KEY_ID", "AMBIENT"),
        ("AWS_SECRET_ACCESS_KEY", "hush"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("NO_PROXY", &direct),
    ]);
}

pub(crate) fn listen() -> TcpListener {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

pub(crate) fn url_of(listener: &TcpListener) -> String {
    format!("http://{}", listener.local_addr().unwrap())
}

/// Returns the URL.
pub(crate) fn serve(listener: TcpListener, router: axum::Router) -> String {
    let url = url_of(&listener);
    tokio::spawn(
        axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).into_future(),
    );
    url
}

/// Runs the body of the present test.
pub(crate) fn with_cloud(test: impl AsyncFnOnce(&Cloud)) {
    with_cloud_as(|_, _| {}, test);
}

/// The same, once `prepare` has changed the process's environment, given the cloud's URL.
pub(crate) fn with_cloud_as(
    prepare: impl FnOnce(&mut Command, &str),
    test: impl AsyncFnOnce(&Cloud),
) {
    if std::env::var_os(INSIDE).is_none() {
        return run_sealed(prepare);
    }
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let listener = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.unwrap().block_on(Box::pin(async {
        test(&Cloud::start(listener.into()).await).await
    }));
}

/// The proxy's socket goes along as standard input, so its address is known before the start.
fn run_sealed(prepare: impl FnOnce(&mut Command, &str)) {
    // Here, since the sealed process may have no way to the package index.
    installed_python();
    let (listener, thread) = (listen(), std::thread::current());
    let mut command = Command::new(std::env::current_exe().unwrap());
    seal(&mut command, &url_of(&listener));
    prepare(&mut command, &url_of(&listener));
    command.args([
        thread.name().unwrap(),
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    let output = command
        .env(INSIDE, "1")
        .stdin(OwnedFd::from(listener))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{said}");
    assert!(output.status.success() && said.contains(" 1 passed"));
}

impl Cloud {
    async fn start(listener: TcpListener) -> Self {
        let proxy = Proxy::new(Moto::start());
        serve(listener, proxy.router());
        let moto = &proxy.moto;
        let vpc = moto
            .create("CreateVpc&CidrBlock=10.0.0.0/16", "vpcId")
            .await;
        let named = |kind, name| {
            format!(
                "TagSpecification.1.ResourceType={kind}&TagSpecification.1.Tag.1.Key=Name&TagSpecification.1.Tag.1.Value={name}"
            )
        };
        let (mut subnets, mut groups) = (Vec::new(), Vec::new());
        for (block, zone) in [(0, 'a'), (16, 'a'), (32, 'b')] {
            let name = named("subnet", "private");
            let query = format!(
                "CreateSubnet&VpcId={vpc}&CidrBlock=10.0.{block}.0/20&AvailabilityZone={REGION}{zone}&{name}"
            );
            subnets.push(moto.create(&query, "subnetId").await);
        }
        for group in ["node", "lb"] {
            let name = named("security-group", group);
            let query = format!(
                "CreateSecurityGroup&VpcId={vpc}&GroupName={group}&GroupDescription=test&{name}"
            );
            groups.push(moto.create(&query, "groupId").await);
        }
        Self {
            proxy,
            vpc,
            subnets,
            groups,
        }
    }

    /// The parameters of each call of this action, of all calls since the last look at them.
    pub(crate) fn take(&self, action: &str) -> Vec<Params> {
        let calls = self.proxy.take_calls().into_iter();
        calls
            .filter(|it| it.action() == action)
            .map(|it| it.params)
            .collect()
    }
}
