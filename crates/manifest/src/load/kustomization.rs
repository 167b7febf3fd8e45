//! Which kustomizations are built: those that no other one takes in. None is read as loose files.
//!
//! See <https://kubectl.docs.kubernetes.io/references/kustomize/kustomization/>.

use millwright_yaml::Document;

/// The names under which kustomize looks for one.
const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Whether a file of this name makes its folder a kustomization.
pub fn has_name(file: &str) -> bool {
    FILE_NAMES.contains(&file.rsplit('/').next().unwrap_or(file))
}

/// Its `kind` is optional. Flux has a kind of the same name.
pub(super) fn is_one(document: &Document) -> bool {
    match document.kind() {
        None => has_name(document.file()),
        Some("Kustomization" | "Component") => {
            matches!(document.group(), "" | "kustomize.config.k8s.io")
        }
        Some(_) => false,
    }
}

/// The paths that it takes in, from its folder.
pub fn parts(document: &Document) -> impl Iterator<Item = &str> {
    let lists = ["/resources", "/bases", "/components"].map(|list| document.list(list));
    lists.into_iter().flatten().filter_map(|path| path.as_str())
}
