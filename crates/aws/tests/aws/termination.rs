//! The termination handler, against a metadata service of the test's own.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, put};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::json;

use crate::cloud::{listen, serve};
use crate::process::{api_server, command, create, log, start, until};

/// What the service answers, and how often it has.
type Notice = Arc<Mutex<(StatusCode, &'static str, u32)>>;

/// Like an instance whose spec says `authentication: Required`.
fn metadata_service(notice: Notice) -> String {
    let token = async || ([("x-aws-ec2-metadata-token-ttl-seconds", "21600")], "token");
    let answer = move |headers: HeaderMap| async move {
        let (status, text, times) = &mut *notice.lock().unwrap();
        *times += 1;
        let known = headers
            .get("x-aws-ec2-metadata-token")
            .is_some_and(|it| it == "token");
        if known {
            (*status, *text)
        } else {
            (StatusCode::UNAUTHORIZED, "")
        }
    };
    let router = Router::new()
        .route("/latest/api/token", put(token))
        .route("/latest/meta-data/spot/termination-time", get(answer));
    serve(listen(), router)
}

#[tokio::test]
async fn only_a_notice_marks_the_node_and_no_failure_ends_the_watch() {
    let cluster = api_server().await;
    let nodes = Api::<Node>::all(cluster.client());
    let node = json!({"metadata": {"name": "spot"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    create(&nodes, node).await;
    let conditions = async || {
        let all = nodes
            .get("spot")
            .await
            .unwrap()
            .status
            .unwrap()
            .conditions
            .unwrap();
        let mut all: Vec<_> = all
            .into_iter()
            .map(|it| [it.type_, it.status, it.reason.unwrap_or_default()])
            .collect();
        all.sort();
        all
    };
    let notice = Notice::new((StatusCode::NOT_FOUND, "", 0).into());
    let url = metadata_service(notice.clone());
    let mut handler = command(&url);
    handler.args([
        "termination-handler",
        "--node-name=spot",
        "--interval=20ms",
        "--kubeconfig",
    ]);
    let mut handler = start(
        &cluster,
        handler
            .arg(cluster.kubeconfig())
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &url),
    );

    for (status, text) in [
        (StatusCode::NOT_FOUND, ""),
        (StatusCode::BAD_GATEWAY, ""),
        (StatusCode::OK, "<html>"),
    ] {
        *notice.lock().unwrap() = (status, text, 0);
        until(&cluster, "three looks", async || {
            notice.lock().unwrap().2 >= 3
        })
        .await;
        assert_eq!(conditions().await, [["Ready", "True", ""]]);
    }
    *notice.lock().unwrap() = (StatusCode::OK, "2026-01-05T18:02:00Z", 0);
    until(&cluster, "the mark", async || {
        log(&cluster).contains("18:02")
    })
    .await;
    assert_eq!(
        conditions().await,
        [
            ["Ready", "True", ""],
            ["Terminating", "True", "TerminationRequested"]
        ]
    );
    assert_eq!(
        log(&cluster).matches("WARN").count(),
        2,
        "{}",
        log(&cluster)
    );
    assert!(handler.try_wait().unwrap().is_none());
}
