use insta::assert_snapshot;

use super::*;
use crate::tui::text::width;

const SAMPLE: &str = "# Title

Plain, **bold**, *slanted*, ~~struck~~ and `code`, with a [link](https://example.com/a) and <https://example.com/b>.
A second line &amp; an entity.

1. First, which is long enough to wrap at this width
   - nested
     - deeper
2. Second:

    ```sh
    cargo test --workspace --all-targets --no-fail-fast
    ```

    And after it.
- ```rust
  let tab =\t1;
  ```

> A quote
>
> - with a list
> > and a quote

| Name | Count | What it is for |
|---|--:|---|
| `日本語` | 12 | a cell that has to wrap to fit the pane |
| b | 3 | short<br>lines |

---

    indented code

[1]: https://example.com/reference
";

fn drawn(text: &str, columns: usize) -> String {
    let lines = lines(text, columns, &Theme::for_test(), &Highlighter::new(|| {}));
    lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// Markdown-like noise.
fn noise(random: &mut fastrand::Rng, pieces: usize) -> String {
    let long = "word ".repeat(500);
    let choices = [
        "\n",
        "\n",
        "\n\n",
        "```",
        "```rust\n",
        "~~~",
        "- ",
        "1. ",
        "  ",
        "\t",
        "> ",
        "# ",
        "**",
        "`",
        "|",
        "|-|-|\n",
        "a|b\n",
        "あ",
        "text ",
        "[a](b)",
        "&#27;",
        "<br>",
        "👩‍👩‍👧",
        "\\",
        &long,
    ];
    (0..pieces).map(|_| choices[random.usize(..choices.len())]).collect()
}

#[test]
fn every_kind_of_block() {
    assert_snapshot!(drawn(SAMPLE, 44));
}

#[test]
fn numbers_that_are_all_written_alike_count_up() {
    let cases = [
        ("1. a\n1. b\n   1. c\n   1. d\n\n   more\n1. e", "1. a\n2. b\n   1. c\n   2. d\n\n   more\n3. e"),
        ("2. a\n5. b", "2. a\n5. b"),
        ("1. a\n\nText\n\n1. b", "1. a\n\nText\n\n1. b"),
        ("1. a\n1. ```\n   ```\n1. c", "1. a\n2. ╭─\n   ╰─\n3. c"),
    ];
    for (text, expected) in cases {
        assert_eq!(drawn(text, 40), expected);
    }
}

#[test]
fn a_link_by_reference_shows_its_address() {
    let text = "[a]: /first\n\nSee [this][A], [that][2] and x[3].\n\n[2]: /second 'Title'\n";
    assert_eq!(drawn(text, 60).lines().nth(2), Some("See this (/first), that (/second) and x[3]."));
}

#[test]
fn a_table_that_cannot_fit_becomes_lists() {
    let table = "| First column | Second column | Third column |\n|-|-|-|\n| one | two | three |\n| 4 | 5 | 6 |";
    assert_snapshot!(drawn(table, 24), @r"
    • First column: one
      Second column: two
      Third column: three
    • First column: 4
      Second column: 5
      Third column: 6
    ");
}

#[test]
fn a_long_table_repeats_its_header_and_loses_no_record() {
    let records: String = (0..150).map(|n| format!("| r{n} | x |\n")).collect();
    let drawn = drawn(&format!("| Name | Value |\n|-|-|\n{records}"), 40);
    assert_eq!((drawn.matches("Name").count(), drawn.matches("│ x").count()), (3, 150));
}

#[test]
fn long_code_is_cut_into_blocks_but_drawn_and_copied_as_one() {
    let code = (0..200).map(|n| format!("line {n}")).collect::<Vec<_>>().join("\n");
    let text = format!("```\n{code}\n```\n");
    assert_eq!(blocks(&text).len(), 4);
    assert_eq!(drawn(&text, 40).lines().count(), 202);
    assert_eq!(code_at(&text, &blocks(&text), 2), Some(code));
}

#[test]
fn a_text_that_arrives_in_pieces_has_the_same_blocks() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..150 {
        let text = if round == 0 { SAMPLE.to_owned() } else { noise(&mut random, 60) };
        let mut grown = Vec::new();
        let mut arrived = 0;
        while arrived < text.len() {
            arrived = text.ceil_char_boundary(arrived + if random.bool() { 1 } else { random.usize(1..200) });
            extend(&mut grown, part(&text, 0..arrived), true);
        }
        let mut whole = Vec::new();
        extend(&mut whole, &text, true);
        assert_eq!(grown, whole, "{text:?}");
    }
}

#[test]
fn any_text_fits_and_its_glyphs_point_at_their_source() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let text = noise(&mut random, 30);
        let columns = random.usize(1..60);
        for block in blocks(&text) {
            for row in lay_out(&text, &block, columns, None).rows {
                assert!(columns < 40 || row.width() <= columns, "{text:?} at {columns}");
                for glyph in row.glyphs() {
                    assert!(width(glyph.text) > 0 && !glyph.text.contains('\x1b'));
                    let source = glyph.source.map(|source| part(&text, source));
                    assert!(glyph.text != "あ" || source.is_none_or(|source| source.contains('あ')), "{text:?}");
                }
            }
        }
    }
}
