use super::scene::each_user;

#[test]
fn toolchains_in_a_home_run_while_its_secrets_stay_out() {
    each_user(|scene| {
        scene.run(
            r#"cd
               script .cargo/bin/rustup 'cat "$RUSTUP_HOME/settings.toml"'; ln -s rustup .cargo/bin/cargo
               mkdir -p .rustup .ssh .local/bin .local/share/keyrings; echo rust > .rustup/settings.toml
               script .pyenv/shims/snake 'exec "$PYENV_ROOT/versions/3/bin/snake"'; script .pyenv/versions/3/bin/snake 'echo python'
               script .nvm/versions/node/v1/lib/node_modules/tool/cli 'echo node'; mkdir .nvm/versions/node/v1/bin
               ln -s ../lib/node_modules/tool/cli .nvm/versions/node/v1/bin/tool
               venv=$HOME/.local/share/pipx/venvs/app
               script $venv/bin/app "cat $venv/lib/data"; mkdir $venv/lib; echo pipx > $venv/lib/data; ln -s $venv/bin/app .local/bin
               script .local/share/single/program 'echo single'; ln -s ../share/single/program .local/bin/single
               for file in .cargo/credentials.toml .npmrc .ssh/key .local/share/keyrings/key .local/share/single/token; do
                 echo private > $file
               done
               ln -s ../../.ssh/key .local/bin/key
               cd ../work
               PATH=~/.cargo/bin:~/.pyenv/shims:~/.nvm/versions/node/v1/bin:~/.local/bin:$PATH sandbox"#,
            r#"same "$(cargo) $(snake) $(tool) $(app) $(single)" "rust python node pipx single"
               same "$(grep -Rls private $ROOT/home || true)" ""
               refused touch $ROOT/home/.cargo/bin/made"#,
        );
    });
}

#[test]
fn a_path_entry_never_shows_a_whole_home_or_shared_folder() {
    each_user(|scene| {
        scene.run(
            "mkdir -p ~/.local/share ~/bin ~/lib; touch ~/file ~/lib/file ~/.local/share/file ../file; ln -s ~ ../link
             PATH=~:~/bin:~/.local:~/.local/share:$ROOT:$ROOT/link:/tmp:/:..:$PATH sandbox",
            r#"same "$(find $ROOT -name file)" """#,
        );
    });
}

#[test]
fn a_virtual_environment_in_the_workspace_finds_its_interpreter() {
    each_user(|scene| {
        scene.run(
            "script ~/.local/share/uv/python/3/bin/python 'echo uv'; script ~/private/program ''; mkdir -p .venv/bin
             ln -s ~/.local/share/uv/python/3/bin/python ~/private/program .venv/bin; : > .venv/pyvenv.cfg; PATH=$PWD/.venv/bin:$PATH sandbox",
            r#"same "$(python)" uv; refused test -e .venv/bin/program"#,
        );
    });
}

#[test]
fn a_virtual_environment_works_in_a_subfolder_and_by_its_path() {
    each_user(|scene| {
        scene.run(
            r#"script ~/.pyenv/versions/3/bin/python 'cat "${0%/*}/../lib/name"'; mkdir -p ~/conda/conda-meta
               cp -r ~/.pyenv/versions/3/bin ~/conda
               venv() { mkdir -p $1/bin $1/lib; : > $1/pyvenv.cfg; echo $2 > $1/lib/name; ln -s ~/$3/bin/python $1/bin; }
               venv api/env deep .pyenv/versions/3; venv .venv top conda; venv ~/envs/a named .pyenv/versions/3
               same "$("$TOLLGATE" run ~/envs/a/bin/python)" named; VIRTUAL_ENV=~/envs/a sandbox"#,
            r#"same "$(api/env/bin/python) $(.venv/bin/python) $($VIRTUAL_ENV/bin/python)" "deep top named""#,
        );
    });
}

#[test]
fn the_toolchain_that_built_this_test_runs() {
    let scene = super::scene::Scene::new(None);
    let mut command = std::process::Command::new(crate::support::binary());
    let output = command.current_dir(scene.path("work")).args(["run", "--", "cargo", "--version"]).output().unwrap();
    assert!(output.stdout.starts_with(b"cargo "), "{output:?}");
}
