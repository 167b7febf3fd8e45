//! Which image a tag stands for now, by the machine's own mirrors, logins and trust.

use millwright_api::paths::PULL_SECRET;
use millwright_render::effect::{Os, OsField, ostree_refspec};

use super::pull_secret::AUTH_FILES;
use crate::Host;
use crate::error::{Result, refuse};
use crate::packages::in_its_words;
use crate::refusal::Reason;
use crate::tools::SHORT_TIMEOUT;

impl Host {
    /// The digest, in hex. For an image of several architectures it is that of their list.
    pub fn image_digest(&self, image: &str) -> Result<String> {
        Os {
            image: Some(image.into()),
            ..Os::default()
        }
        .check(OsField::Image)?;
        let Some(tools) = self.tools.as_deref() else {
            return refuse(Reason::NoPrograms);
        };
        let run = |argv: &[&str]| tools.run(argv, 4 * SHORT_TIMEOUT).map_err(in_its_words);
        if let Some(refspec) = ostree_refspec(image) {
            if let Some((remote, name)) = refspec.split_once(':') {
                run(&["ostree", "pull", "--commit-metadata-only", remote, name])?;
            }
            return run(&["ostree", "rev-parse", refspec]);
        }
        let logins = AUTH_FILES
            .into_iter()
            .chain([PULL_SECRET])
            .find(|file| self.has(file))
            .map(|file| format!("--authfile={file}"));
        let source = format!("docker://{image}");
        let argv = ["skopeo", "inspect", "--no-tags", "--format={{.Digest}}"]
            .into_iter()
            .chain(logins.as_deref())
            .chain([&*source]);
        Ok(run(&Vec::from_iter(argv))?
            .trim_start_matches("sha256:")
            .into())
    }
}
