//! Image policies, judged by skopeo, with a registry on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use millwright_local::Peer;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::folder::Folder;
use crate::registries::millwright;
use crate::setting;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// By path, what a registry answers.
#[derive(Default)]
struct Registry(BTreeMap<String, String>);

fn digest(text: &str) -> String {
    String::from_iter(
        Sha256::digest(text)
            .iter()
            .map(|byte| format!("{byte:02x}")),
    )
}

impl Registry {
    fn blob(&mut self, repository: &str, type_: &str, text: String) -> Value {
        let digest = format!("sha256:{}", digest(&text));
        let descriptor = json!({"mediaType": type_, "digest": digest, "size": text.len()});
        self.0
            .insert(format!("/v2/{repository}/blobs/{digest}"), text);
        descriptor
    }

    /// Returns the manifest's digest.
    fn push(&mut self, repository: &str, tag: &str, layers: &[Value]) -> String {
        let config = json!({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers"}})
            .to_string();
        let config = self.blob(
            repository,
            "application/vnd.oci.image.config.v1+json",
            config,
        );
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers})
                .to_string();
        let digest = digest(&manifest);
        self.0
            .insert(format!("/v2/{repository}/manifests/{tag}"), manifest);
        digest
    }

    /// <https://github.com/sigstore/cosign/blob/v2.4.0/specs/SIGNATURE_SPEC.md>
    fn push_signed(&mut self, host: &str, repository: &str, key: &KeyPair) {
        let digest = self.push(repository, "1", &[]);
        let critical = json!({
            "type": "cosign container image signature",
            "identity": {"docker-reference": format!("{host}/{repository}:1")},
            "image": {"docker-manifest-digest": format!("sha256:{digest}")},
        });
        let payload = json!({"critical": critical, "optional": {}}).to_string();
        let signature = BASE64_STANDARD.encode(key.sign(payload.as_bytes()).unwrap());
        let mut layer = self.blob(
            repository,
            "application/vnd.dev.cosign.simplesigning.v1+json",
            payload,
        );
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
        self.push(repository, &format!("sha256-{digest}.sig"), &[layer]);
    }

    fn serve(mut self, listener: TcpListener) {
        self.0.insert("/v2/".into(), String::new());
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            // skopeo tries TLS first.
            if !reader
                .fill_buf()
                .is_ok_and(|bytes| bytes.starts_with(b"GET "))
            {
                continue;
            }
            let head = Vec::from_iter(
                reader
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty()),
            );
            let (status, body) = match self.0.get(head[0].split(' ').nth(1).unwrap()) {
                Some(body) => ("200 OK", &**body),
                None => (
                    "404 Not Found",
                    r#"{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}"#,
                ),
            };
            let type_ = if status == "200 OK" {
                MANIFEST
            } else {
                "application/json"
            };
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: {type_}\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    }
}

#[tokio::test]
async fn skopeo_takes_only_what_the_policys_key_has_signed() {
    let program = Peer::Skopeo.fetch().await.unwrap().join("skopeo");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let ([ours, other], mut registry) = (
        [(); 2].map(|()| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()),
        Registry::default(),
    );
    for scope in ["all", "team"] {
        registry.push_signed(&host, &format!("{scope}/signed"), &ours);
        registry.push_signed(&host, &format!("{scope}/forged"), &other);
        registry.push(&format!("{scope}/unsigned"), "1", &[]);
    }
    std::thread::spawn(move || registry.serve(listener));

    let root = json!({"policyType": "PublicKey", "publicKey": {"keyData": BASE64_STANDARD.encode(ours.public_key_pem())}});
    let spec =
        |scope| json!({"scopes": [format!("{host}/{scope}")], "policy": {"rootOfTrust": root}});
    let mut policies = [
        setting("ClusterImagePolicy", spec("all")),
        setting("ImagePolicy", spec("team")),
    ];
    policies[1]["metadata"]["namespace"] = json!("team");
    let folder = Folder::new();
    std::fs::create_dir(folder.path("root")).unwrap();
    let (is_applied, complaint) = millwright(&folder, "apply --root root --pool worker", &policies);
    assert!(is_applied, "{complaint}");

    let (cluster, team) = (
        "root/etc/containers/policy.json",
        "root/etc/crio/policies/team.json",
    );
    for (policy, image, refusal) in [
        (cluster, "all/signed", None),
        (cluster, "all/unsigned", Some("no signature exists")),
        (cluster, "all/forged", Some("signature verification failed")),
        (cluster, "team/unsigned", None),
        (team, "team/signed", None),
        (team, "team/unsigned", Some("no signature exists")),
        (team, "all/unsigned", Some("no signature exists")),
    ] {
        let mut skopeo = Command::new(&program);
        skopeo
            .current_dir(folder.path(""))
            .env_clear()
            .env("HOME", folder.path(""));
        skopeo.args([
            "--policy",
            policy,
            "--registries.d",
            "root/etc/containers/registries.d",
        ]);
        skopeo.args([
            "copy",
            "--src-tls-verify=false",
            "--remove-signatures",
            &format!("docker://{host}/{image}:1"),
            "dir:copy",
        ]);
        let output = skopeo.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            refusal.map_or(output.status.success(), |words| said.contains(words)),
            "{policy}, {image}: {said}"
        );
    }
}
