//! Whether the OS asks for a reboot, by each distribution's own means.

use millwright_api::text::{first_few, printable, shortened};

use crate::Host;
use crate::error::Result;
use crate::tools::SHORT_TIMEOUT;

const FLAG: &str = "/run/reboot-required";

impl Host {
    /// Why the OS asks for a reboot, if it does. Where the config `names_image`, a deployment that
    /// something else has staged would only be drift.
    pub fn reboot_required(&self, names_image: bool) -> Result<Option<String>> {
        if self.has(FLAG) {
            let packages = self.text(&format!("{FLAG}.pkgs"));
            let packages = std::collections::BTreeSet::from_iter(packages.split_whitespace());
            let why = match first_few(packages, 5, ", ") {
                names if names.is_empty() => format!("{FLAG} exists"),
                names => format!("the update of {names}"),
            };
            return Ok(Some(printable(&shortened(&why, 200))));
        }
        if self.has_deployments() {
            let is_due = !names_image && self.has_foreign_deployment()?;
            return Ok(is_due.then(|| "a staged deployment".into()));
        }
        let Some(tools) = self.tools.as_deref().filter(|_| self.has("/usr/bin/dnf")) else {
            return Ok(None);
        };
        // It exits with 1 both for a yes and for an error, such as that it lacks the plugin.
        match tools.run(
            &["dnf", "--disablerepo=*", "needs-restarting", "-r"],
            SHORT_TIMEOUT,
        ) {
            Err(error) if error.output().contains("Reboot is required") => {
                Ok(Some("what dnf needs-restarting says".into()))
            }
            other => other.map(|_| None),
        }
    }
}
