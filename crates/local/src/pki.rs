//! One authority for each cluster, and a user name for each part, so the audit log tells who wrote.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};

use crate::Result;
use crate::control_plane::API_SERVICE;
use crate::folder::{Folder, read, write};

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub(crate) certificate: String,
}

/// A certificate and its key, as PEM.
pub(crate) struct Identity {
    certificate: String,
    key: String,
}

impl Authority {
    /// Makes the authority, and the key that signs service account tokens.
    pub(crate) fn create(folder: &Folder) -> Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "millwright local cluster");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        Identity {
            certificate,
            key: key.serialize_pem(),
        }
        .save(folder, "ca")?;

        let tokens = KeyPair::generate()?;
        write(&folder.join("pki/tokens.key"), tokens.serialize_pem())?;
        write(&folder.join("pki/tokens.pub"), tokens.public_key_pem())?;
        Self::load(folder)
    }

    pub(crate) fn load(folder: &Folder) -> Result<Self> {
        let certificate = read(&folder.ca_certificate())?;
        let key = KeyPair::from_pem(&read(&folder.join("pki/ca.key"))?)?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_pem(&certificate, key)?,
            certificate,
        })
    }

    pub(crate) fn server(&self, address: Ipv4Addr) -> Result<Identity> {
        let addresses = [address, Ipv4Addr::LOCALHOST, API_SERVICE.0];
        let params = CertificateParams::new(addresses.map(|a| a.to_string()))?;
        self.issue(params, "server", ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub(crate) fn user(&self, name: &str, group: &str) -> Result<Identity> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
        self.issue(params, name, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        name: &str,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<Identity> {
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Writes a kubeconfig that needs no other file. `user` is its entry of that name.
    pub(crate) fn write_kubeconfig(
        &self,
        path: &Path,
        server: SocketAddr,
        user: Value,
    ) -> Result<()> {
        let name = "millwright-local";
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {
                "server": format!("https://{server}"),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate),
            }}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        write(path, format!("{config:#}\n"))
    }
}

impl Identity {
    pub(crate) fn save(&self, folder: &Folder, name: &str) -> Result<()> {
        write(&folder.join(format!("pki/{name}.crt")), &self.certificate)?;
        write(&folder.join(format!("pki/{name}.key")), &self.key)
    }

    /// As the user of a kubeconfig.
    pub(crate) fn credentials(&self) -> Value {
        json!({
            "client-certificate-data": BASE64_STANDARD.encode(&self.certificate),
            "client-key-data": BASE64_STANDARD.encode(&self.key),
        })
    }
}

/// A client that goes straight to the cluster, whatever proxy is set, and hides no refusal.
pub(crate) async fn client(kubeconfig: &Path) -> Result<kube::Client> {
    let file = kube::config::Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await?;
    config.proxy_url = None;
    config.default_retry = false;
    Ok(config.try_into()?)
}
