use std::fmt::Write;

use proptest::prelude::*;

use super::*;
use crate::budget::Budget;
use crate::json;
use crate::limits;

fn read(text: impl AsRef<[u8]>) -> Result<String, Error> {
    let node = parse(text.as_ref(), "f.yaml", &Budget::generous())?;
    Ok(json::canonical(node.to_json("f.yaml")?))
}

#[test]
fn scalars_mean_what_they_mean_to_fleet() {
    for (text, expected) in [
        (
            "[yes, No, on, OFF, y, n, yEs, 'yes']",
            r#"[true,false,true,false,true,false,"yEs","yes"]"#,
        ),
        ("[~, null, Null, nULL, '']", r#"[null,null,null,"nULL",""]"#),
        (
            "[010, 0o10, 0x1F, -0b11, 1_000, +5, 08, 0x]",
            r#"[8,8,31,-3,1000,5,8,"0x"]"#,
        ),
        (
            "[1.0, 1., .5, 1e3, 1.10, 1e999, 1.2.3, -inf]",
            r#"[1,1,0.5,1000,1.1,"1e999","1.2.3","-inf"]"#,
        ),
        (
            "[9007199254740992, 9007199254740994, 10000000000000000000]",
            "[9007199254740992,9007199254740994,10000000000000000000]",
        ),
        ("100000000000000000000000000000", "1e+29"),
        ("[2001-12-14, 12:30:45]", r#"["2001-12-14","12:30:45"]"#),
        (
            "[!!str 1, !!int '2', !!float 3, !mine 4, !!binary aGk=]",
            r#"["1",2,3,"4","hi"]"#,
        ),
    ] {
        assert_eq!(read(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn keys_become_strings() {
    let expected = r#"{"1.1":3,"1e+06":4,"8":2,"true":1}"#;
    assert_eq!(
        read("{on: 1, 010: 2, 1.10: 3, 1000000.0: 4}").unwrap(),
        expected
    );
}

#[test]
fn the_later_of_two_equal_keys_wins_whole() {
    assert_eq!(read("a: {b: 1}\na: {c: 2}").unwrap(), r#"{"a":{"c":2}}"#);
}

#[test]
fn a_merge_overrides_earlier_keys_and_yields_to_later_ones() {
    let text =
        "- &one {a: 1, b: 1}\n- &two {b: 2, c: 2}\n- {a: 0, <<: [*one, *two], c: 3, '<<': 4}";
    assert!(
        read(text)
            .unwrap()
            .ends_with(r#"{"\u003c\u003c":4,"a":1,"b":1,"c":3}]"#)
    );
}

#[test]
fn a_comment_needs_no_space_after_a_quote_or_a_bracket() {
    let text = "a: 'é'#1\nb: [x#y]#2\nc: |#3\n  z";
    assert_eq!(read(text).unwrap(), r#"{"a":"é","b":["x#y"],"c":"z"}"#);
}

#[test]
fn corners_of_the_syntax_are_read_as_go_reads_them() {
    for (text, expected) in [
        ("a: [\n\tb,\n\t'c'\n]", r#"{"a":["b","c"]}"#),
        ("[d:]", r#"["d:"]"#),
        ("{d:, e: f:}", r#"{"d:":null,"e":"f:"}"#),
        (r#"{"a":["b:]"]}"#, r#"{"a":["b:]"]}"#),
        (
            r#"["a\'", "b\\'", 'c\', d\']"#,
            r#"["a'","b\\'","c\\","d\\'"]"#,
        ),
        ("[fe80::, a/:]", r#"["fe80::","a/:"]"#),
        (r#""\uFDD1""#, "\"\u{fdd1}\""),
        ("!!str <<: {a: 1}", r#"{"\u003c\u003c":{"a":1}}"#),
        ("[-, ?x]", r#"["-",{"x":null}]"#),
        ("a: Hi!, there!,", r#"{"a":"Hi!, there!,"}"#),
        ("[!<tag:yaml.org,2002:str> 1]", r#"["1"]"#),
        ("[&a [&a x], *a]", r#"[["x"],"x"]"#),
        ("a: |\n  x", r#"{"a":"x"}"#),
        ("a: |\n  x\n ", r#"{"a":"x\n"}"#),
        ("a: |+\n  x\n\n ", r#"{"a":"x\n\n"}"#),
        ("a: >\n  x\n  y", r#"{"a":"x y"}"#),
        ("a: b\u{85}c: d", r#"{"a":"b","c":"d"}"#),
    ] {
        assert_eq!(read(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn what_makes_the_parser_panic_is_an_error() {
    for text in ["a: \"\\", "[!t, a]", "[!, a]", "[!<t>, a]", "[x !<a,!b,>]"] {
        assert!(
            read(text)
                .unwrap_err()
                .to_string()
                .starts_with("f.yaml:1: "),
            "{text}"
        );
    }
}

#[test]
fn what_would_cost_the_parser_too_much_or_be_misread_is_an_error() {
    for text in [
        "%TAG !a! x\n".repeat(1001),
        format!("a{},", "!".repeat(100_001)),
        r#"[a:, "\uFDD1"]"#.into(),
    ] {
        assert!(read(text).unwrap_err().to_string().starts_with("f.yaml: "));
    }
}

#[test]
fn only_the_first_document_counts() {
    assert_eq!(read("---\na: 1\n---\na: [").unwrap(), r#"{"a":1}"#);
    assert_eq!(read("# nothing\n").unwrap(), "null");
}

#[test]
fn line_endings_and_byte_order_marks_change_nothing() {
    let text = "név: |\n  日本\n  語\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for saved in [text.as_bytes(), windows.as_bytes(), &little, &big] {
        assert_eq!(read(saved).unwrap(), r#"{"név":"日本\n語\n"}"#);
    }
}

#[test]
fn an_error_names_the_line() {
    for text in [
        &b"a: 1\nb: c: d\n"[..],
        b"a: 1\nb: caf\xe9\n",
        b"a: 1\nb: \0\n",
        b"a:\n\xef\xbb\xbfb: 2\n",
        b"a: 1\nb: *nowhere\n",
        b"a: 1\nb: &b [*b]\n",
        b"a: 1\nb: {{ template }}\n",
        b"a: 1\nb: .inf\n",
        b"a: 1\n<<: text\n",
        b"a: 1\nb: !!int text\n",
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.starts_with("f.yaml:2: "), "{message}");
    }
}

#[test]
fn aliases_cannot_multiply_a_file() {
    let mut text = "a0: &a0 [x]\n".to_owned();
    for level in 1..40 {
        writeln!(text, "a{level}: &a{level} [*a{0}, *a{0}]", level - 1).unwrap();
    }
    assert!(matches!(
        read(text),
        Err(Error::TooLarge {
            limit: limits::YAML_EXPANDED,
            ..
        })
    ));
}

#[test]
fn nesting_is_limited_with_or_without_aliases() {
    let mut chain = "a0: &a0 x\n".to_owned();
    for level in 1..200 {
        writeln!(chain, "a{level}: &a{level} [*a{}]", level - 1).unwrap();
    }
    for text in [chain, "- ".repeat(200)] {
        assert!(matches!(
            read(text),
            Err(Error::TooLarge {
                limit: limits::DEPTH,
                ..
            })
        ));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_gives_json_or_a_located_error(text in "[-a0-9:&*<!|>?,.'\"\\[\\]{}#_é%\\\\ \t\n]{0,40}") {
        match read(&text) {
            Ok(json) => prop_assert!(serde_json::from_str::<Value>(&json).is_ok()),
            Err(error) => prop_assert!(error.to_string().starts_with("f.yaml:")),
        }
    }
}
