use std::sync::Arc;

use millwright_api::{keys, paths};
use millwright_render::disruption::causes;
use millwright_render::{Effect, render_on};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::fixture::{cluster, file, for_pool, object, places};
use crate::{Generated, generate};

fn decoded<K: DeserializeOwned>(value: Value) -> K {
    serde_json::from_value(value).unwrap()
}

fn with_templates(inputs: &mut Inputs, more: &[(&str, &str)]) {
    let sample =
        millwright_yaml::parse("", include_str!("../../../templates/sample.yaml")).unwrap();
    let files: BTreeMap<String, String> = decoded(sample[0].value().clone());
    let more = more
        .iter()
        .map(|(path, text)| ((*path).into(), (*text).into()));
    let files = files
        .into_iter()
        .chain(more)
        .map(|(path, text)| (path, text.into()))
        .collect();
    inputs.templates = Some(Arc::new(Templates {
        folder: "t".into(),
        files,
    }));
}

fn name_release(inputs: &mut Inputs, images: &str, os: &str) {
    let map = |at: crate::Location, data| {
        decoded(json!({"metadata": {"namespace": at.namespace, "name": at.name}, "data": data}))
    };
    let list = json!({"releaseVersion": images, OPERATOR_IMAGE: format!("r.test/mco:{images}"), "infraImage": "r.test/pod:1"});
    inputs.config_maps = vec![
        map(IMAGES, json!({"images.json": list.to_string()})),
        map(
            OS_IMAGES,
            json!({"releaseVersion": os, "baseOSContainerImage": format!("r.test/os:{os}")}),
        ),
    ];
}

/// Stores what is generated, which must then be at rest.
fn settle(inputs: &mut Inputs) -> Generated {
    let generated = generate(inputs);
    generated
        .configs
        .iter()
        .for_each(|made| inputs.note_stored(&made.config));
    inputs
        .controller_config
        .clone_from(&generated.controller_config);
    assert_eq!(generate(inputs).configs, generated.configs);
    generated
}

/// A cluster on the release 1, whose configs OpenShift's controller has made.
fn installed(edit: impl FnOnce(&mut Inputs)) -> Inputs {
    let mut inputs = cluster("crio");
    inputs.infrastructure.as_mut().unwrap().status =
        decoded(json!({"platformStatus": {"type": "None"}}));
    with_templates(&mut inputs, &[]);
    name_release(&mut inputs, "1", "1");
    edit(&mut inputs);
    let generated = generate(&inputs);
    assert_eq!(generated.problems, []);
    for mut made in generated.configs {
        *made.config.annotations_mut() = [(keys::GENERATED_BY.into(), "commit".into())].into();
        inputs.note_stored(&made.config);
    }
    inputs.controller_config = generated.controller_config;
    inputs
}

fn effect(generated: &Generated, pool: &str) -> Effect {
    let configs = generated.configs.iter().map(|made| &made.config);
    render_on(
        &generated.release,
        &MachineConfigPool::built_in(pool),
        configs,
    )
    .unwrap()
    .effect
}

fn changed(inputs: &Inputs, edit: impl FnOnce(&mut Inputs)) -> Vec<String> {
    let mut inputs = inputs.clone();
    let before = effect(&settle(&mut inputs), "worker");
    edit(&mut inputs);
    let after = settle(&mut inputs);
    assert_eq!(after.problems, []);
    causes(&before, &effect(&after, "worker"))
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn max_pods(name: &str, count: u32) -> millwright_api::KubeletConfig {
    for_pool("worker", name, json!({"kubeletConfig": {"maxPods": count}}))
}

fn said(inputs: &Inputs) -> String {
    Vec::from_iter(generate(inputs).problems.iter().map(ToString::to_string)).join("\n")
}

#[test]
fn each_setting_changes_its_own_file_alone() {
    let inputs = installed(|_| {});
    let secret = json!({"metadata": {}, "data": {".dockerconfigjson": k8s_openapi::ByteString(br#"{"auths": {"a": {}}}"#.into())}});
    assert_eq!(
        changed(&inputs, |it| it.pull_secret = decoded(secret)),
        [paths::PULL_SECRET]
    );
    let mirrors = json!({"imageDigestMirrors": [{"source": "a.test", "mirrors": ["b.test"]}]});
    assert_eq!(
        changed(&inputs, |it| it
            .digest_mirror_sets
            .push(object("m", mirrors))),
        [paths::REGISTRIES]
    );
    assert_eq!(
        changed(&inputs, |it| it.kubelet_configs.push(max_pods("a", 9))),
        [paths::KUBELET_CONFIG]
    );
    let runtime = for_pool(
        "worker",
        "a",
        json!({"containerRuntimeConfig": {"logLevel": "warn"}}),
    );
    assert_eq!(
        changed(&inputs, |it| it.runtime_configs.push(runtime)),
        ["/etc/crio/crio.conf.d/01-ctrcfg-logLevel"]
    );
    let urls = json!({"httpProxy": "http://p.test"});
    let proxy = json!({"metadata": {"name": "cluster"}, "spec": urls, "status": urls});
    assert_eq!(
        changed(&inputs, |it| it.proxy = decoded(proxy)),
        [paths::PROXY]
    );
}

#[test]
fn a_first_kubelet_config_keeps_the_releases_settings_and_owns_its_config() {
    for has_templates in [true, false] {
        let mut inputs = installed(|it| it.feature_gate = Some(object("cluster", json!({}))));
        inputs.templates.take_if(|_| !has_templates);
        inputs.kubelet_configs.push(max_pods("a", 9));
        inputs.kubelet_configs[0].metadata.uid = Some("1".into());
        let generated = generate(&inputs);
        let text = file(&generated, "worker", paths::KUBELET_CONFIG).unwrap();
        let settings = meaning::kubelet(&text).unwrap();
        assert_eq!(
            [&settings["maxPods"], &settings["systemCgroups"]],
            [&json!(9), &json!("/sample.slice")]
        );
        let own = generated
            .configs
            .iter()
            .find(|made| made.config.name_any() == "99-worker-generated-kubelet");
        assert_eq!(own.unwrap().config.owner_references()[0].name, "a");
    }
}

#[test]
fn kubelet_configs_keep_their_numbers_and_the_loser_is_told() {
    let mut inputs = installed(|_| {});
    inputs.kubelet_configs.push(max_pods("z", 1));
    settle(&mut inputs);
    inputs.kubelet_configs.push(max_pods("a", 2));
    let generated = settle(&mut inputs);
    let text = file(&generated, "worker", paths::KUBELET_CONFIG).unwrap();
    assert_eq!(meaning::kubelet(&text).unwrap()["maxPods"], 2);
    assert_eq!(places(&generated.warnings), ["z spec.kubeletConfig"]);
}

#[test]
fn a_config_that_would_come_out_otherwise_is_left_until_it_is_deleted() {
    let mut inputs = installed(|_| {});
    with_templates(
        &mut inputs,
        &[(
            "worker/00-worker/_base/files/more.yaml",
            "{path: /more, contents: {inline: a}}",
        )],
    );
    assert!(said(&inputs).contains("leaves the MachineConfig 00-worker as it is"));
    assert!(generate(&inputs).kept.contains("00-worker"));
    inputs.release_configs.remove("00-worker");
    inputs.foreign_configs.remove("00-worker");
    assert!(file(&generate(&inputs), "worker", "/more").is_some());
}

#[test]
fn a_release_takes_effect_whole_or_not_at_all() {
    let mut inputs = installed(|_| {});
    inputs.templates_image = Some("r.test/mco:1".into());
    let first = settle(&mut inputs);
    let stays = |inputs: &Inputs, words: &str| {
        let generated = generate(inputs);
        assert!(said(inputs).contains(words), "{}", said(inputs));
        assert_eq!(
            (&generated.release, generated.is_upgrade),
            (&first.release, false)
        );
        assert!(
            generated
                .configs
                .iter()
                .all(|made| first.configs.contains(made))
        );
    };
    name_release(&mut inputs, "2", "1");
    stays(&inputs, "");
    name_release(&mut inputs, "2", "2");
    stays(&inputs, "lacks its templates, which are in r.test/mco:2");
    inputs.templates_image = Some("r.test/mco:2".into());
    let path = "common/_base/files/new.yaml";
    with_templates(&mut inputs, &[(path, "path: /new\n{{nonsense}}")]);
    stays(
        &inputs,
        "t/common/_base/files/new.yaml:2: calls the unknown function",
    );

    with_templates(
        &mut inputs,
        &[(path, "{path: /new, contents: {inline: a}}")],
    );
    let second = settle(&mut inputs);
    let effect = effect(&second, "worker");
    assert!(second.is_upgrade && effect.paths.contains_key("/new"));
    assert_eq!(
        (
            second.release.version.as_deref(),
            effect.os.image.as_deref()
        ),
        (Some("2"), Some("r.test/os:2"))
    );
}

#[test]
fn the_present_releases_templates_are_not_taken_for_the_next() {
    let mut inputs = installed(|_| {});
    name_release(&mut inputs, "2", "2");
    let image =
        |inputs: &Inputs| assumed_image(inputs, inputs.templates.as_ref().unwrap()).unwrap();
    assert_eq!(image(&inputs), "r.test/mco:1");
    with_templates(&mut inputs, &[("common/_base/files/new.yaml", "")]);
    assert_eq!(image(&inputs), "r.test/mco:2");
}

#[test]
fn a_namespaces_bad_policy_keeps_its_signatures_and_holds_up_nothing_else() {
    let policy = |key: String| {
        let root = json!({"policyType": "PublicKey", "publicKey": {"keyData": k8s_openapi::ByteString(key.into())}});
        let spec = json!({"scopes": ["r.test/team"], "policy": {"rootOfTrust": root}});
        vec![decoded(
            json!({"metadata": {"namespace": "team", "name": "a"}, "spec": spec}),
        )]
    };
    let mut inputs = installed(|_| {});
    inputs.image_policies = policy(rcgen::KeyPair::generate().unwrap().public_key_pem());
    let own =
        |generated: &Generated| file(generated, "worker", "/etc/crio/policies/team.json").unwrap();
    let before = own(&settle(&mut inputs));

    inputs.image_policies = policy("no PEM".into());
    let mirrors = json!({"imageDigestMirrors": [{"source": "a.test", "mirrors": ["b.test"]}]});
    inputs.digest_mirror_sets.push(object("m", mirrors));
    name_release(&mut inputs, "2", "2");
    let after = settle(&mut inputs);
    assert_eq!(
        (own(&after), after.is_upgrade, after.problems.len()),
        (before, true, 1)
    );
    assert!(
        file(&after, "worker", paths::REGISTRIES)
            .unwrap()
            .contains("b.test")
    );
}

#[test]
fn a_pool_runs_its_stream_or_its_built_image() {
    let mut inputs = installed(|_| {});
    inputs
        .controller_config
        .as_mut()
        .unwrap()
        .spec
        .base_os_container_image
        .clear();
    let streams =
        ["9", "10"].map(|name| json!({"name": name, "osImage": format!("r.test/os:{name}")}));
    inputs.os_streams = decoded(
        json!({"metadata": {}, "spec": {}, "status": {"defaultStream": "9", "availableStreams": streams}}),
    );
    inputs.pools[1].spec.os_image_stream = decoded(json!({"name": "10"}));
    let images = |inputs: &Inputs| {
        ["master", "worker", "infra"].map(|pool| effect(&generate(inputs), pool).os.image.unwrap())
    };
    assert_eq!(
        images(&inputs),
        ["r.test/os:9", "r.test/os:10", "r.test/os:10"]
    );

    let spec = json!({"machineConfigPool": {"name": "infra"}});
    inputs.os_builds.push(decoded(
        json!({"metadata": {}, "spec": spec, "status": {"currentImagePullSpec": "r.test/built"}}),
    ));
    assert_eq!(
        images(&inputs),
        ["r.test/os:9", "r.test/os:10", "r.test/built"]
    );
    let generated = generate(&inputs);
    let configs = generated.configs.iter().map(|made| &made.config);
    let warnings = render_on(&generated.release, &inputs.pools[2], configs)
        .unwrap()
        .warnings;
    assert!(format!("{warnings:?}").contains("millwright builds none"));
}

#[test]
fn an_arbiter_has_base_configs_of_its_own() {
    let inputs = installed(|it| {
        it.infrastructure
            .as_mut()
            .unwrap()
            .status
            .as_mut()
            .unwrap()
            .control_plane_topology = Some("HighlyAvailableArbiter".into());
    });
    assert_eq!(
        Vec::from_iter(effect(&generate(&inputs), "arbiter").units.into_keys()),
        ["arbiter.service"]
    );
}

#[test]
fn the_config_servers_own_ca_wins_over_the_root_ca() {
    let mut inputs = installed(|_| {});
    let [root, own] = [(); 2].map(|()| {
        rcgen::generate_simple_self_signed(["a".into()])
            .unwrap()
            .cert
            .pem()
    });
    for (at, key, pem) in [
        (crate::inputs::ROOT_CA, "ca.crt", &root),
        (crate::inputs::SERVER_CA, "ca-bundle.crt", &own),
    ] {
        inputs.config_maps.push(decoded(
            json!({"metadata": {"namespace": at.namespace, "name": at.name}, "data": {key: pem}}),
        ));
        assert_eq!(
            generate(&inputs)
                .controller_config
                .unwrap()
                .spec
                .root_ca_data
                .0,
            pem.as_bytes()
        );
    }
}

#[test]
fn without_templates_the_releases_runtime_config_is_not_replaced_by_ours() {
    let mut inputs = installed(|_| {});
    inputs.templates = None;
    let mut kubelet = inputs.release_configs["00-worker"].clone();
    kubelet.metadata.name = Some("01-worker-kubelet".into());
    inputs.note_stored(&kubelet);
    assert!(said(&inputs).contains("lacks the MachineConfig 01-worker-container-runtime"));
    assert!(
        generate(&inputs)
            .kept
            .contains("01-worker-container-runtime")
    );
}
