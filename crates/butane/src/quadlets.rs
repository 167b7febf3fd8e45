//! `systemd.quadlets`: files where Podman's generator looks for them.

use serde_json::{Value, json};

use crate::translate::{Translator, complete};

impl Translator<'_> {
    pub(crate) fn quadlets(&mut self, config: &mut Value) {
        let Some(systemd) = config.get_mut("systemd") else {
            return;
        };
        let quadlets = self.take(systemd, "systemd", "quadlets", 8);
        for (index, quadlet) in self.list(&quadlets, "systemd.quadlets").iter().enumerate() {
            let at = format!("systemd.quadlets[{index}]");
            let quadlet = self.object(
                quadlet.clone(),
                &at,
                &["name", "rootful", "contents", "dropins"],
            );
            let field = format!("{at}.rootful");
            let folder =
                match self.typed(&quadlet["rootful"], &field, Value::as_bool, "true or false") {
                    Some(true) => "/etc/containers/systemd",
                    _ => "/etc/containers/systemd/users",
                };
            let name = self.file_name(&quadlet, &at);
            let path = format!("{folder}/{name}");
            match template_of(name) {
                Some(_) if !quadlet["contents"].is_null() => {
                    self.refuse(
                        "conflict",
                        &at,
                        "is an instance of a template, and so has no contents",
                    );
                }
                Some(target) => self.add_node(
                    config,
                    "links",
                    &at,
                    json!({"path": path, "target": target}),
                ),
                None => self.add_file(config, &quadlet, &at, &path),
            }
            let at = format!("{at}.dropins");
            for (index, dropin) in self.list(&quadlet["dropins"], &at).iter().enumerate() {
                let at = format!("{at}[{index}]");
                let dropin = self.object(dropin.clone(), &at, &["name", "contents"]);
                let path = format!("{path}.d/{}", self.file_name(&dropin, &at));
                self.add_file(config, &dropin, &at, &path);
            }
        }
    }

    fn file_name<'v>(&mut self, entry: &'v Value, at: &str) -> &'v str {
        let name = entry["name"].as_str().unwrap_or_default();
        if name.contains('/') || !name.trim_matches('.').contains('.') {
            self.refuse(
                "invalid-value",
                &format!("{at}.name"),
                "must be a file's name, with its extension",
            );
        }
        name
    }

    fn add_file(&mut self, config: &mut Value, entry: &Value, at: &str, path: &str) {
        let text = self.text(&entry["contents"], &format!("{at}.contents"));
        let mut contents = json!({});
        self.embed(text.unwrap_or_default().as_bytes(), &mut contents);
        self.add_node(
            config,
            "files",
            at,
            json!({"path": path, "mode": 0o644, "contents": contents}),
        );
    }

    fn add_node(&mut self, config: &mut Value, list: &str, at: &str, node: Value) {
        let nodes = config["storage"][list].as_array().into_iter().flatten();
        if nodes.into_iter().any(|other| other["path"] == node["path"]) {
            self.refuse("conflict", at, "has a path that the config already sets");
        }
        complete(config, json!({"storage": {list: [node]}}));
    }
}

/// `a@.container`, for `a@b.container`.
fn template_of(name: &str) -> Option<String> {
    let (template, rest) = name.split_once('@')?;
    let (instance, extension) = rest.rsplit_once('.')?;
    (!instance.is_empty()).then(|| format!("{template}@.{extension}"))
}
