//! The config server, over HTTPS. Real nodes show elsewhere that Ignition takes what it serves.

mod access;
mod tokens;

use std::path::Path;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use millwright_local::{Nodes, Options};
use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::cluster::{BINARY, TestCluster};
use crate::objects::{file_config, worker_config};

pub(crate) fn client(cluster: &TestCluster) -> Client {
    let authority =
        Certificate::from_pem(&std::fs::read(cluster.ca_certificate()).unwrap()).unwrap();
    Client::builder()
        .no_proxy()
        .tls_certs_only([authority])
        .build()
        .unwrap()
}

async fn send(request: RequestBuilder, version: Option<&str>) -> (u16, String) {
    let accept = version.map_or("*/*".into(), |it| {
        format!("application/vnd.coreos.ignition+json;version={it}, */*;q=0.1")
    });
    let response = request.header("Accept", accept).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// Asks the cluster's config server, with its token.
pub(crate) async fn ask(
    cluster: &TestCluster,
    method: Method,
    path: &str,
    version: Option<&str>,
) -> (u16, String) {
    let request = client(cluster).request(method, cluster.server_url() + path);
    send(
        request.bearer_auth(cluster.token().await.unwrap().unwrap()),
        version,
    )
    .await
}

/// The contents of a file that the server has put into a config.
pub(crate) fn file_in(config: &Value, path: &str) -> String {
    let mut files = config["storage"]["files"].as_array().unwrap().iter();
    let file = files.find(|it| it["path"] == path).expect(path);
    let source = file["contents"]["source"].as_str().unwrap();
    let bytes = BASE64_STANDARD.decode(source.split_once(',').unwrap().1);
    String::from_utf8(bytes.unwrap()).unwrap()
}

/// Runs `server` or `webhook` beside a cluster with light nodes, and gives its URL. It logs to `log`.
pub(crate) async fn listening(cluster: &TestCluster, words: &str, log: &Path) -> (Child, String) {
    let process = cluster
        .command(words)
        .current_dir(cluster.dir())
        .args([
            "--listen=127.0.0.1:0",
            "--tls-cert=pki/server.crt",
            "--tls-key=pki/server.key",
        ])
        .env_remove("RUST_LOG")
        .stdin(Stdio::null())
        .stderr(std::fs::File::create(log).unwrap())
        .spawn()
        .unwrap();
    let url = || {
        let text = std::fs::read_to_string(log).unwrap();
        let (address, _) = text
            .split_once("serving https://")?
            .1
            .split_once(['/', '\n'])?;
        Some(format!("https://{address}"))
    };
    cluster
        .wait(words, || async { Ok(url().is_some()) })
        .await
        .unwrap();
    (process, url().unwrap())
}

async fn serve(cluster: &TestCluster, config: &Value, marker: &str) {
    cluster.apply(config).await;
    let served = || async {
        Ok(ask(cluster, Method::GET, "/config/worker", Some("3.5.0"))
            .await
            .1
            .contains(marker))
    };
    cluster
        .wait("the config to be served", served)
        .await
        .unwrap();
}

#[tokio::test]
async fn each_client_gets_the_spec_that_it_asks_for_and_the_api_server_is_not_asked() {
    let cluster = TestCluster::start(Options {
        kube_controllers: false,
        ..Options::new(BINARY, Nodes::Light(0))
    })
    .await;
    serve(
        &cluster,
        &file_config("50-a", "/etc/served", "a"),
        "/etc/served",
    )
    .await;
    let start = cluster.requests().len();

    let (client, token) = (client(&cluster), cluster.token().await.unwrap().unwrap());
    let boot = |_| {
        let request = client.get(cluster.server_url() + "/config/worker");
        send(request.bearer_auth(&token), Some("3.4.0"))
    };
    let answers = futures::future::join_all((0..50).map(boot)).await;
    assert!(answers[0].0 == 200 && answers.iter().all(|it| *it == answers[0]));

    for (asked, expected) in [
        (None, "2.2.0"),
        (Some("3.0.0"), "3.0.0"),
        (Some("3.3.0"), "3.3.0"),
        (Some("3.7.0"), "3.6.0"),
    ] {
        let (status, body) = ask(&cluster, Method::GET, "/config/worker", asked).await;
        let config: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(
            (status, config["ignition"]["version"].as_str()),
            (200, Some(expected))
        );
        for path in [
            "/etc/served",
            "/etc/machine-config-daemon/node-annotations.json",
            "/etc/mcs-machine-config-content.json",
        ] {
            assert!(
                config["storage"]["files"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["path"] == path),
                "{path}"
            );
        }
    }
    for (method, path, version, expected) in [
        (Method::GET, "/healthz", None, 200),
        (Method::HEAD, "/config/worker", None, 200),
        (Method::GET, "/config/worker", Some("4.0.0"), 400),
        (Method::GET, "/config", None, 404),
        (Method::POST, "/config/worker", None, 405),
        (Method::GET, "/config/nobody", None, 500),
    ] {
        assert_eq!(
            ask(&cluster, method, path, version).await.0,
            expected,
            "{path}"
        );
    }
    assert!(
        cluster.requests()[start..]
            .iter()
            .all(|it| it["user"]["username"] != "millwright-server" || it["verb"] == "watch")
    );

    serve(
        &cluster,
        &worker_config(
            "50-b",
            json!({"kernelArguments": {"shouldNotExist": ["quiet"]}}),
        ),
        "shouldNotExist",
    )
    .await;
    let (status, reason) = ask(&cluster, Method::GET, "/config/worker", Some("3.2.0")).await;
    assert!(
        status == 500 && reason.contains("kernelArguments"),
        "{reason}"
    );
}
