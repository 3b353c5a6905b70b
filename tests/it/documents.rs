//! PDFs and notebooks.

use serde_json::Value;

use crate::support::*;

fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{kids}]/Count {}>>", pages.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Courier>>".to_owned(),
    ];
    for text in pages {
        let drawn = format!("BT /F 12 Tf 10 50 Td ({text}) Tj ET");
        let contents = objects.len() + 2;
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Contents {contents} 0 R/Resources<</Font<</F 3 0 R>>>>>>"
        ));
        objects.push(format!("<</Length {}>>\nstream\n{drawn}\nendstream", drawn.len()));
    }
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    format!("{file}{table}trailer\n<</Size {}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", objects.len() + 1, file.len())
        .into()
}

#[test]
fn a_pdf_is_read_by_page_and_a_damaged_one_is_an_error() {
    let scene = Scene::new();
    let whole = pdf(&["heron", "egret", "stork"]);
    scene.file("cut.pdf", &whole[..whole.len() / 3]);
    scene.file("birds.pdf", whole);
    scene.file("a.txt", "text\n");
    let pages = |file: &str, pages: &str| call("Read", json!({"file_path": file, "pages": pages}));
    let reads =
        [read("birds.pdf"), pages("birds.pdf", "2"), pages("birds.pdf", "7"), read("cut.pdf"), pages("a.txt", "2")];
    let results = scene.run([reads.to_vec(), vec![done()]].concat(), &[]).ok().results();
    assert_has(&results[0], &["heron", "egret", "stork"]);
    assert_has(&results[1], &["egret"]);
    assert_lacks(&results[1], &["heron", "stork"]);
    assert_has(&results[2], &["only 3 pages"]);
    assert_has(&results[3], &["damaged"]);
    assert_has(&results[4], &["pages"]);
}

#[test]
fn cells_are_changed_and_no_edit_leaves_a_notebook_invalid() {
    let scene = Scene::new();
    let output = json!({"output_type": "stream", "name": "stdout", "text": ["seven hives\n"]});
    let cell = |id: &str, source: &str| json!({"cell_type": "code", "id": id, "metadata": {}, "execution_count": 1, "outputs": [output], "source": [source]});
    let notebook = json!({"cells": [cell("a", "x = 1"), cell("b", "y = 2"), cell("c", "z = 3")], "metadata": {}, "nbformat": 4, "nbformat_minor": 5});
    scene.file("n.ipynb", format!("{notebook:#}"));
    let change = |mut arguments: Value| {
        arguments["notebook_path"] = "n.ipynb".into();
        call("NotebookEdit", arguments)
    };
    let script = [
        read("n.ipynb"),
        change(json!({"cell_id": "a", "new_source": "x = 10"})),
        change(json!({"cell_id": "a", "edit_mode": "insert", "cell_type": "markdown", "new_source": "# Hives"})),
        change(json!({"cell_id": "b", "edit_mode": "delete"})),
        edit("n.ipynb", "z = 3", "z = \"three\"\nprint(z)"),
        edit("n.ipynb", "\"nbformat\": 4,", "nbformat"),
        done(),
    ];
    let results = scene.run(script, &["--allowedTools=Edit,NotebookEdit"]).ok().results();
    assert_has(&results[0], &["x = 1", "seven hives"]);
    assert_has(&results[5], &["notebook"]);
    let saved: Value = scene.content("n.ipynb").unwrap().parse().unwrap();
    let source = |cell: &Value| cell["source"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
    let sources: Vec<String> = saved["cells"].as_array().unwrap().iter().map(source).collect();
    assert_eq!(sources, ["x = 10", "# Hives", "z = \"three\"\nprint(z)"]);
    assert_eq!(saved["cells"][0]["outputs"], json!([]));

    let blocked = [read("n.ipynb"), change(json!({"cell_id": "a", "edit_mode": "delete"})), done()];
    for rule in ["--set=permissions.ask=['NotebookEdit']", "--disallowedTools=Edit(n.ipynb)"] {
        scene.run(blocked.clone(), &["--permission-mode=acceptEdits", rule]).ok();
        assert_eq!(scene.content("n.ipynb").unwrap().parse::<Value>().unwrap(), saved, "{rule}");
    }
}
