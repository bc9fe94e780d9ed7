//! Files that the user redirects, and pipes of the host.

use super::scene::each_user;

#[test]
fn a_redirected_file_is_open_in_one_direction_only() {
    each_user(|scene| {
        scene.run(
            r#"echo task > ../in; echo earlier > ../log; sandbox < ../in >> ../log 2>&1
               same "$(cat ../in) $(head -4 ../log | xargs)" "task earlier task one two""#,
            "head -1; echo one >&2; echo two > /dev/stdout; append /proc/self/fd/0 planted
             test -p /proc/$$/fd/1; test -p /proc/$$/fd/2",
        );
        assert!(scene.refusal("sandbox < ..", 2).contains("is a folder"));
    });
}

#[test]
fn input_is_used_up_only_as_far_as_the_command_reads() {
    each_user(|scene| {
        scene.run(
            r#"seq 100000 > ../in; { read -r _; sandbox; read -r next; same $next 3; } < ../in"#,
            "read -r line; same $line 2",
        );
        scene.run("sandbox < ../in", r#"same "$(wc -l)" 100000"#);
    });
}

#[test]
fn output_that_cannot_be_written_fails_the_run() {
    each_user(|scene| {
        let outcome = scene.start("touch ../out; sandbox 1< ../out", "echo lost").wait().exited(1);
        assert!(outcome.stderr.contains("output is incomplete"), "{outcome}");
    });
}

#[test]
fn a_named_pipe_of_the_host_is_closed_unless_it_is_named() {
    each_user(|scene| {
        scene.run(
            "mkdir run; mkfifo run/closed run/open; sandbox --write run/open",
            "refused test -p run/closed; refused append run/closed; test -p run/open; mkfifo own; test -p own",
        );
    });
}
