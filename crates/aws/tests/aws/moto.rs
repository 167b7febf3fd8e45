//! moto, an imitation of AWS, on a loopback port. It is installed on first use, beside the local
//! cluster's downloads, and ends with the process that started it.

use std::fs::{self, DirBuilder, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::xml;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/aws");
const SERVE: &str = "
import logging, sys
from moto.server import ThreadedMotoServer
from moto.ec2.models import ec2_backends
# moto takes every image of the list for Amazon's.
ec2_backends['123456789012']['us-east-1'].amis['ami-0000000000000000d'].owner_alias = None
logging.getLogger('werkzeug').setLevel(logging.ERROR)
server = ThreadedMotoServer('127.0.0.1', 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
";

pub(crate) const REGION: &str = "us-east-1";

pub(crate) struct Moto {
    process: Child,
    pub(crate) url: String,
    pub(crate) http: reqwest::Client,
}

impl Moto {
    pub(crate) fn start() -> Self {
        let mut process = Command::new(installed_python())
            .args(["-I", "-c", SERVE])
            .env("MOTO_AMIS_PATH", Path::new(FOLDER).join("images.json"))
            .env("MOTO_ENABLE_AMI_VALIDATION", "1")
            .env("MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION", "1")
            .env("MOTO_ENABLE_KEYPAIR_VALIDATION", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut port = String::new();
        BufReader::new(process.stdout.take().unwrap())
            .read_line(&mut port)
            .unwrap();
        let port: u16 = port.trim().parse().expect("moto did not start");
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Self {
            process,
            url: format!("http://127.0.0.1:{port}"),
            http,
        }
    }

    /// Makes a call past the proxy. `query` is `Action&Name=value&…`.
    pub(crate) async fn call(&self, service: &str, version: &str, query: &str) -> String {
        // moto takes the service and the region from the signature, and checks no more of it.
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=test/20260101/{REGION}/{service}/aws4_request, Signature=0"
        );
        let request = self
            .http
            .post(&self.url)
            .header("authorization", scope)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("Version={version}&Action={query}"));
        let reply = request.send().await.unwrap();
        let (status, text) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{query}: {text}");
        text
    }

    pub(crate) async fn ec2(&self, query: &str) -> String {
        self.call("ec2", "2016-11-15", query).await
    }

    pub(crate) async fn classic(&self, query: &str) -> String {
        self.call("elasticloadbalancing", "2012-06-01", query).await
    }

    pub(crate) async fn network(&self, query: &str) -> String {
        self.call("elasticloadbalancing", "2015-12-01", query).await
    }

    /// Makes something in EC2, and returns this element of the reply.
    pub(crate) async fn create(&self, query: &str, element: &str) -> String {
        xml::first(&self.ec2(query).await, element).into()
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(crate) fn installed_python() -> PathBuf {
    let cache = millwright_local::cache_dir().unwrap();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&cache)
        .unwrap();
    let lock = File::create(cache.join("moto.lock")).unwrap();
    lock.lock().unwrap();
    let (venv, wanted) = (
        cache.join("moto"),
        Path::new(FOLDER).join("requirements.txt"),
    );
    // The copy is made last, so an installation that was cut short is made again.
    let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
    if !python.exists() || fs::read(&installed).ok() != fs::read(&wanted).ok() {
        run(Command::new("python3")
            .args(["-m", "venv", "--clear"])
            .arg(&venv));
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--no-compile", "-r"])
            .arg(&wanted));
        fs::copy(wanted, installed).unwrap();
    }
    python
}

fn run(command: &mut Command) {
    let output = command
        .stdin(Stdio::null())
        .output()
        .expect("these tests need python3, with its module venv");
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&said)
    );
}
