//! Real containerds, which are asked for images as a kubelet asks, from registries on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use base64::prelude::{BASE64_STANDARD, Engine};
use millwright_local::Peer;
use millwright_render::node_settings::set_node_info;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{apply, cluster, program};
use crate::folder::Folder;
use crate::setting;

/// In a mount namespace of its own, where the folders that it would write to are the test's.
const START: &str = r#"for it in etc opt run; do
  mkdir -p root/$it && mount --bind root/$it /$it || exit
done
exec "$0" --root "$PWD/data" --state "$PWD/state" --address "$PWD/socket""#;

struct Containerd(Child, Folder);

impl Containerd {
    fn start(peer: Peer, folder: Folder) -> Self {
        let process = Command::new("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c", START])
            .arg(program(peer, "containerd"))
            .current_dir(folder.path(""))
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .stderr(Stdio::piped())
            .spawn();
        let mut it = Self(process.unwrap(), folder);
        let mut lines = BufReader::new(it.0.stderr.take().unwrap()).lines();
        let mut log = Vec::new();
        let has_booted = lines.by_ref().map(Result::unwrap).any(|line| {
            log.push(line.clone());
            line.contains("successfully booted")
        });
        assert!(has_booted, "{log:#?}");
        std::thread::spawn(move || lines.count());
        it
    }

    /// Calls the CRI's `PullImage`, and gives the reply's headers, which hold its error.
    fn pull(&self, image: &str) -> String {
        // A gRPC frame around two protobuf fields with the number 1, each shorter than 128 bytes.
        let size = u8::try_from(image.len()).unwrap();
        let head = [0, 0, 0, 0, size + 4, 10, size + 2, 10, size];
        self.1
            .write("request", [&head[..], image.as_bytes()].concat());
        let output = Command::new("curl")
            .current_dir(self.1.path(""))
            .args(["-sSi", "--max-time", "120", "--noproxy", "*"])
            .args(["--http2-prior-knowledge", "--unix-socket", "socket"])
            .args(["-H", "content-type: application/grpc"])
            .args(["--data-binary", "@request"])
            .arg("http://localhost/runtime.v1.ImageService/PullImage")
            .output()
            .expect("this test needs curl");
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()
    }
}

impl Drop for Containerd {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts a registry that has no image, and tells of each request by its name. Gives its address
/// and its certificate.
fn registry(name: &'static str, asked: Sender<&'static str>) -> (String, String) {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let tls = ServerConfig::builder_with_provider(default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = Arc::new(
        tls.with_single_cert(vec![own.cert.der().clone()], key)
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
            let mut lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            if lines.any(|it| it.is_empty()) {
                let _ = asked.send(name);
                let reply =
                    "HTTP/1.1 404 Not Found\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
                let _ = stream
                    .write_all(reply.as_bytes())
                    .and_then(|()| stream.flush());
            }
        }
    });
    (host, own.cert.pem())
}

/// Does as the agent does on a machine whose config is what `containerd config default` prints.
fn add_to_own_config(folder: &Folder, (peer, version): (Peer, &str), objects: &[Value]) {
    let path = "/etc/containerd/config.toml";
    let own = Command::new(program(peer, "containerd"))
        .args(["config", "default"])
        .output();
    folder.write(&format!("root{path}"), own.unwrap().stdout);
    let run = folder
        .objects("in.yaml", objects)
        .run("render --pool worker -o json in.yaml");
    let mut config = serde_json::from_str(&run.out).expect(&run.err);
    let info = json!({"runtime": {"name": "containerd", "version": version, "config": path}});
    set_node_info(&mut config, || serde_json::from_value(info).unwrap());
    let host = millwright_host::Host::open(&folder.path("root")).unwrap();
    host.apply(&config, false).unwrap();
}

#[test]
fn containerd_asks_the_mirrors_in_order_never_a_shunned_source_and_goes_by_each_ca() {
    let (tell, asked) = channel();
    let names = ["open", "shunned", "first", "second", "private", "impostor"];
    let all = names.map(|it| registry(it, tell.clone()));
    let [open, shunned, first, second, private, impostor] = all.each_ref().map(|it| &it.0);
    let ca = |host: &String, pem: &String| json!({"file": host.replace(':', ".."), "data": BASE64_STANDARD.encode(pem)});
    let mut cas = Vec::from_iter(all[..5].iter().map(|(host, pem)| ca(host, pem)));
    // Told nothing, containerd would take any certificate from loopback.
    cas.push(ca(impostor, &all[0].1));
    let controller = json!({
        "apiVersion": "machineconfiguration.openshift.io/v1", "kind": "ControllerConfig",
        "metadata": {"name": "machine-config-controller"}, "spec": {"imageRegistryBundleData": cas},
    });
    let mirrors = json!({"imageTagMirrors": [
        {"source": open, "mirrors": [first, second]},
        {"source": shunned, "mirrors": [second], "mirrorSourcePolicy": "NeverContactSource"},
    ]});
    let mut objects = cluster("containerd");
    objects.extend([controller.clone(), setting("ImageTagMirrorSet", mirrors)]);
    let controller: millwright_api::ControllerConfig = serde_json::from_value(controller).unwrap();

    // A cluster with no base configs has the same from other objects.
    let data = controller
        .certificate_files()
        .into_iter()
        .map(|(path, pem)| {
            let host = path.rsplit('/').nth(1).unwrap().replace(':', "..");
            (host, json!(String::from_utf8_lossy(&pem)))
        });
    let plain = [
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cas", "namespace": "openshift-config"},
            "data": serde_json::Map::from_iter(data),
        }),
        setting("Image", json!({"additionalTrustedCA": {"name": "cas"}})),
        objects.last().unwrap().clone(),
    ];

    for (peer, own) in [
        (Peer::Containerd1, None),
        (Peer::Containerd2, None),
        (Peer::Containerd1, Some("1.7.24")),
        (Peer::Containerd2, Some("2.1.9")),
    ] {
        let folder = Folder::new();
        if let Some(version) = own {
            add_to_own_config(&folder, (peer, version), &plain);
        } else {
            apply(&folder, &objects);
            // The agent keeps these, outside of any config.
            for (path, pem) in controller.certificate_files() {
                folder.write(&format!("root{path}"), pem);
            }
        }
        let containerd = Containerd::start(peer, folder);
        for (host, expected, error) in [
            (open, &["first", "second", "open"][..], "not found"),
            (shunned, &["second"], "not found"),
            (private, &["private"], "not found"),
            (impostor, &[], "x509"),
        ] {
            let reply = containerd.pull(&format!("{host}/app:1"));
            let mut asked = Vec::from_iter(asked.try_iter());
            asked.dedup();
            assert_eq!(asked, expected, "{peer:?}: {reply}");
            assert!(reply.contains(error), "{peer:?}: {reply}");
        }
    }
}
