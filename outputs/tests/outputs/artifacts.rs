//! `upload-artifact`, up to the steps that upload and from there on.

use std::fs;

use serde_json::json;
use tollgate_outputs::Status::{Applied, Failed, Skipped};
use tollgate_outputs::{Config, lay_out_artifacts};

use crate::scene::{Scene, assert_says, assert_statuses};

/// Each artifact's name, or why it is not uploaded.
fn lay_out(scene: &Scene) -> Vec<String> {
    let artifacts = lay_out_artifacts(&scene.config, &scene.context, &scene.folder(), &scene.folder().join("out"));
    artifacts.unwrap().into_iter().map(|it| it.map_or_else(|why| why.to_string(), |it| it.name)).collect()
}

#[test]
fn an_artifact_holds_the_plain_files_that_the_workflow_allows() {
    let limits = "max-uploads: 2, max-size-bytes: 9, allowed-paths: ['out/**'], filters: {exclude: ['**/*.log']}";
    let mut scene = Scene::new(&format!("upload-artifact: {{{limits}}}"));
    let agent = scene.check_out("main");
    scene.shell("mkdir -p out/.git out/x; cd out; echo 1 | tee x/a b.log .git/c; ln -s ../README.md l; seq 9 >big.log");
    for (arguments, reason) in [
        (json!({"path": "README.md"}), "it allows out/**"),
        (json!({"path": "none"}), "no such file"),
        (json!({"path": "out/big.log"}), "max-size-bytes"),
        (json!({"path": "out/x/../x/a"}), "not a plain path"),
        (json!({"path": "out", "name": "Agent"}), "cannot be called"),
    ] {
        agent.refused("upload_artifact", arguments, reason);
    }
    assert!(agent.call("upload_artifact", json!({"path": "./out/"})).unwrap().contains(r#"["out/x/a"]"#));
    agent.refused("upload_artifact", json!({"path": "out/b.log", "name": "OUT"}), "already has");
    agent.call("upload_artifact", json!({"path": "out/b.log", "name": "a log"})).unwrap();
    agent.refused("upload_artifact", json!({"path": "out/x"}), "limit of 2");
    agent.finish();

    assert_eq!(lay_out(&scene), ["out", "a-log"]);
    assert_eq!(fs::read_to_string(scene.folder().join("out/1/out/x/a")).unwrap(), "1\n");
    scene.context.artifact_urls =
        vec![String::new(), "https://github.com/acme/widgets/actions/runs/1/artifacts/2".into()];
    assert_statuses(&scene.apply(), &[Failed, Applied]);
}

#[test]
fn without_an_archive_an_artifact_is_one_file_under_its_own_name() {
    let mut scene =
        Scene::new("add-comment:\nupload-artifact: {max: 2, skip-archive: true, defaults: {if-no-files: ignore}}");
    let agent = scene.check_out("main");
    scene.shell("mkdir out empty; touch out/a.png out/b.png");
    agent.refused("upload_artifact", json!({"path": "out"}), "single files");
    agent.call("upload_artifact", json!({"path": "empty"})).unwrap();
    agent.call("upload_artifact", json!({"path": "out/a.png", "name": "other", "temporary_id": "aw_chart"})).unwrap();
    agent.call("add_comment", json!({"body": "![A chart](#aw_chart)"})).unwrap();
    agent.finish();
    assert_eq!(lay_out(&scene), ["a.png"]);
    scene.context.artifact_urls = vec!["https://github.com/acme/widgets/actions/runs/1/artifacts/1".into()];
    assert_statuses(&scene.apply(), &[Skipped, Applied, Applied]);
    assert!(scene.comments(1)[0].starts_with(&format!("![A chart]({})", scene.context.artifact_urls[0])));
}

#[test]
fn an_edited_record_cannot_read_or_write_outside_its_folders() {
    let scene = Scene::new("upload-artifact: {max-uploads: 9}");
    scene.agent().finish();
    let item = |file| json!({"type": "upload_artifact", "path": "a", "files": [file], "contents": ["../secret.bin"]});
    assert_says(&scene.forge(["../a", "/a", "a"].map(item).into()), "not a plain path");
    assert_eq!(lay_out(&scene), ["the item does not name a recorded file"]);
}

#[test]
fn the_number_of_upload_steps_is_known_when_compiling() {
    let read = |settings| Config::from_frontmatter(&json!({"upload-artifact": settings}));
    let steps = [json!(null), json!({"max-uploads": 5}), json!({"staged": true})].map(|it| read(it).0.max_artifacts());
    assert_eq!(steps, [1, 5, 0]);
    for most in [json!(21), json!(-1), json!("${{ inputs.n }}")] {
        assert!(read(json!({"max-uploads": most})).1[0].message.contains("from 1 to 20"));
    }
}
