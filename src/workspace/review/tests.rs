use std::fs;

use super::*;
use crate::config::Config;
use crate::protocol::SessionId;
use crate::workspace::file_node;

struct Fixture {
    _folder: tempfile::TempDir,
    config: Config,
}

impl Fixture {
    fn new(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::for_test(folder.path());
        files.iter().for_each(|(name, bytes)| fs::write(config.paths.root.join(name), bytes).unwrap());
        Self { _folder: folder, config }
    }

    fn node(&self, name: &str) -> Node {
        read_node(&self.config.paths.root.join(name), u64::MAX).unwrap()
    }

    /// Changes to names that start with `g` are one group.
    fn review(&self, changes: &[(&str, Node)]) -> Review {
        let root = &self.config.paths.root;
        let change = |(name, after): &(&str, Node)| {
            let group = name.starts_with('g').then(|| "group".to_owned());
            FileChange { path: root.join(name), before: self.node(name), after: after.clone(), group }
        };
        Review::new(changes.iter().map(change).collect(), root)
    }

    fn apply(&self, review: Review, rejected: &[(usize, Option<usize>)]) -> Vec<WriteResult> {
        let rejection =
            |&(file, hunk): &(usize, Option<usize>)| Rejection { file, hunk, comment: Some("not this".into()) };
        let checkpoints = Checkpoints::open(&self.config, &self.config.paths.root, &SessionId::new("s"));
        review.apply(&rejected.iter().map(rejection).collect::<Vec<_>>(), &checkpoints, 1)
    }
}

#[test]
fn the_model_is_told_what_was_rejected_and_why() {
    let text = |top: &str, end: &str| format!("{top}\n{}{end}\n", "keep\n".repeat(10));
    let fixture = Fixture::new(&[("f", text("a", "z").as_bytes())]);
    let review = fixture.review(&[
        ("f", file_node(text("b", "z"))),
        ("new", file_node("x\n")),
        ("f", file_node(text("b", "y"))),
    ]);
    let results = fixture.apply(review, &[(0, Some(1)), (1, Some(0))]);
    assert_eq!((fixture.node("f"), fixture.node("new")), (file_node(text("b", "z")), Node::Absent));
    assert_eq!((results[0].outcome, results[0].is_partial, results[1].outcome), (Outcome::Done, true, Outcome::Denied));
    assert!(results[0].text.ends_with("-z\n+y\nThe user's comment: not this"), "{}", results[0].text);
}

#[test]
fn a_revised_proposal_keeps_the_style_of_the_file() {
    let fixture = Fixture::new(&[("f", b"n=1\r\n# M\xfcller\r\n")]);
    let mut review = fixture.review(&[("f", file_node(b"n=2\r\n# M\xfcller\r\n"))]);
    assert!(
        matches!(review.preview(None), Preview::Changes { proposals, .. } if proposals == [Some("n=2\n# Müller\n".into())])
    );
    assert!(review.revise(0, "n=🙂\n").is_err());
    review.revise(0, "n=3\n# Müller\n").unwrap();
    assert!(fixture.apply(review, &[])[0].text.contains("-n=2\n+n=3\n"));
    assert_eq!(fixture.node("f"), file_node(b"n=3\r\n# M\xfcller\r\n"));
}

#[test]
fn a_file_that_changed_since_the_preview_is_not_written() {
    let fixture = Fixture::new(&[("f", b"old\n")]);
    let review = fixture.review(&["f", "new", "other"].map(|name| (name, file_node("theirs\n"))));
    for name in ["f", "new"] {
        fs::write(fixture.config.paths.root.join(name), "old\nmine\n").unwrap();
    }
    let results = fixture.apply(review, &[]);
    assert_eq!([0, 1, 2].map(|file| results[file].outcome), [Outcome::Failed, Outcome::Failed, Outcome::Done]);
    assert!(results[0].text.contains("+mine"));
    assert_eq!([fixture.node("f"), fixture.node("new")], [file_node("old\nmine\n"), file_node("old\nmine\n")]);
}

#[test]
fn a_tried_command_leaves_no_trace_of_what_was_rejected() {
    let folder = Node::Folder { mode: 0o750 };
    let link = Node::Link { target: "x".into() };
    let fixture = Fixture::new(&[("old", b"x")]);
    let changes = [
        ("d/f", file_node("x")),
        ("g1", file_node("x")),
        ("g2", file_node("x")),
        ("d", folder.clone()),
        ("e/link", link),
        ("e", folder),
        ("old", Node::Absent),
    ];
    fixture.apply(fixture.review(&changes), &[(0, None), (1, None)]);
    for (number, (name, after)) in changes.into_iter().enumerate() {
        assert_eq!(fixture.node(name), if number < 4 { Node::Absent } else { after }, "{name}");
    }
}
