//! As much of two APIs as pinning needs. The CRI can pull an image, but only containerd's own pins it.
//!
//! <https://github.com/kubernetes/cri-api/blob/v0.34.0/pkg/apis/runtime/v1/api.proto>
//! <https://github.com/containerd/containerd/blob/v2.1.0/api/services/images/v1/images.proto>

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use millwright_api::node_info::RuntimeName;
use prost::Message;
use serde_json::Value;

use super::grpc::{Channel, Error};

const BRIEF: Duration = Duration::from_secs(60);
const PINNED: &str = "io.cri-containerd.pinned";
/// So that an image that somebody else has pinned, such as the sandbox's, is never let go.
const OURS: &str = "millwright.dev/pinned";

/// Any message whose first field is the only one of interest, and a text.
#[derive(Clone, PartialEq, Message)]
struct Text(#[prost(string, tag = "1")] String);

#[derive(Message)]
struct ImageRequest {
    #[prost(message, optional, tag = "1")]
    image: Option<Text>,
    #[prost(message, optional, tag = "2")]
    auth: Option<Auth>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Auth {
    #[prost(string, tag = "1")]
    username: String,
    #[prost(string, tag = "2")]
    password: String,
    #[prost(string, tag = "3")]
    auth: String,
}

impl std::fmt::Debug for Auth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Auth")
    }
}

#[derive(Message)]
struct Status(#[prost(message, optional, tag = "1")] Option<Text>);

#[derive(Message)]
struct Filesystems(#[prost(message, repeated, tag = "1")] Vec<Usage>);

#[derive(Message)]
struct Usage(#[prost(message, optional, tag = "2")] Option<Text>);

/// One of containerd's records.
#[derive(Message)]
struct Image {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(btree_map = "string, string", tag = "2")]
    labels: BTreeMap<String, String>,
    /// An update must have it, even to change a label.
    #[prost(bytes = "vec", tag = "3")]
    target: Vec<u8>,
}

/// The answer to a list, and to a get.
#[derive(Message)]
struct Images(#[prost(message, repeated, tag = "1")] Vec<Image>);

#[derive(Message)]
struct Update {
    #[prost(message, optional, tag = "1")]
    image: Option<Image>,
    #[prost(message, optional, tag = "2")]
    mask: Option<Mask>,
}

#[derive(Message)]
struct Mask(#[prost(string, repeated, tag = "1")] Vec<String>);

pub(super) struct Runtime(Channel);

impl Runtime {
    pub(super) async fn connect(root: &Path, name: RuntimeName) -> Result<Self, Error> {
        let socket = match name {
            RuntimeName::CriO => "run/crio/crio.sock",
            RuntimeName::Embedded => "run/k3s/containerd/containerd.sock",
            RuntimeName::Containerd | RuntimeName::Unknown => "run/containerd/containerd.sock",
        };
        Channel::open(&root.join(socket)).await.map(Self)
    }

    pub(super) async fn has(&self, image: &str) -> Result<bool, Error> {
        let request = ImageRequest {
            image: Some(Text(image.into())),
            auth: None,
        };
        let Status(found) = self
            .0
            .call("runtime.v1.ImageService/ImageStatus", request, BRIEF)
            .await?;
        Ok(found.is_some())
    }

    pub(super) async fn image_folder(&self) -> Result<String, Error> {
        let Filesystems(all) = self
            .0
            .call("runtime.v1.ImageService/ImageFsInfo", (), BRIEF)
            .await?;
        all.into_iter()
            .find_map(|usage| Some(usage.0?.0))
            .ok_or(Error::Malformed)
    }

    /// `login` is an entry of a pull secret, or null.
    pub(super) async fn pull(
        &self,
        image: &str,
        login: &Value,
        limit: Duration,
    ) -> Result<(), Error> {
        let [username, password, auth] = ["username", "password", "auth"].map(|key| {
            login[key]
                .as_str()
                .unwrap_or_default()
                .replace(['\r', '\n'], "")
        });
        let auth = login.is_object().then_some(Auth {
            username,
            password,
            auth,
        });
        let request = ImageRequest {
            image: Some(Text(image.into())),
            auth,
        };
        self.0
            .call("runtime.v1.ImageService/PullImage", request, limit)
            .await
    }

    pub(super) async fn pin(&self, name: &str) -> Result<(), Error> {
        let Images(found) = self.containerd("Get", Text(name.into())).await?;
        for mut image in found
            .into_iter()
            .filter(|image| !image.labels.contains_key(PINNED))
        {
            image.labels = [
                (PINNED.into(), "pinned".into()),
                (OURS.into(), "true".into()),
            ]
            .into();
            self.label(image).await?;
        }
        Ok(())
    }

    pub(super) async fn unpin_all_but(&self, names: &BTreeSet<String>) -> Result<(), Error> {
        let Images(ours) = self
            .containerd("List", Text(format!("labels.\"{OURS}\"")))
            .await?;
        for mut image in ours
            .into_iter()
            .filter(|image| !names.contains(&image.name))
        {
            image.labels.clear();
            self.label(image).await?;
        }
        Ok(())
    }

    async fn label(&self, image: Image) -> Result<(), Error> {
        let mask = Some(Mask(
            [PINNED, OURS].map(|label| format!("labels.{label}")).into(),
        ));
        self.containerd(
            "Update",
            Update {
                image: Some(image),
                mask,
            },
        )
        .await
    }

    async fn containerd<R: Message + Default>(
        &self,
        method: &str,
        request: impl Message,
    ) -> Result<R, Error> {
        self.0
            .call(
                &format!("containerd.services.images.v1.Images/{method}"),
                request,
                BRIEF,
            )
            .await
    }
}
