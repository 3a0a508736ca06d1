//! Property tests against a simple evaluator and a simple matcher, and tests of the errors.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::glob::{Glob, is_literal};
use super::{Expr, MAX_DEPTH, MAX_LENGTH};
use crate::error::Errno;
use crate::value::{Field, Kind, Value};

const FIELDS: [Field; 8] = [
    Field { name: "u", kind: Kind::Unsigned(8) },
    Field { name: "i", kind: Kind::Signed(8) },
    Field { name: "real", kind: Kind::Float },
    Field { name: "flag", kind: Kind::Bool },
    Field { name: "text", kind: Kind::Str },
    Field { name: "any", kind: Kind::Any },
    Field { name: "data", kind: Kind::Bytes },
    Field { name: "$duration", kind: Kind::Time },
];

#[derive(Clone, Debug)]
struct Row {
    u: u64,
    i: i64,
    real: f64,
    flag: bool,
    text: String,
}

#[derive(Clone, Debug)]
enum Tree {
    Whole(&'static str, &'static str, i128),
    Real(&'static str, f64),
    Text(&'static str, String),
    Flag,
    Not(Box<Tree>),
    And(Box<Tree>, Box<Tree>),
    Or(Box<Tree>, Box<Tree>),
}

fn compare<T: PartialOrd>(a: T, operator: &str, b: T) -> bool {
    match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        "<=" => a <= b,
        ">" => a > b,
        _ => a >= b,
    }
}

impl Tree {
    fn holds(&self, row: &Row) -> bool {
        match self {
            Self::Whole(name, operator, constant) => {
                let value = if *name == "u" { row.u.into() } else { i128::from(row.i) };
                match *operator {
                    "&" => (value & constant) as u64 != 0,
                    _ => compare(value, operator, *constant),
                }
            }
            Self::Real(operator, constant) => compare(row.real, operator, *constant),
            Self::Text("~", pattern) => plainly_matches(pattern, &row.text),
            Self::Text(operator, text) => compare(&row.text, operator, text),
            Self::Flag => row.flag,
            Self::Not(inner) => !inner.holds(row),
            Self::And(a, b) => a.holds(row) && b.holds(row),
            Self::Or(a, b) => a.holds(row) || b.holds(row),
        }
    }

    /// With only the brackets that an operator as tight as `around` makes necessary.
    fn written(&self, around: u8) -> String {
        let (tightness, text) = match self {
            Self::Whole(name, operator, constant) => (2, format!("{name}{operator} {constant}")),
            Self::Real(operator, constant) => (2, format!("real {operator}{constant:?}")),
            Self::Text(operator, text) => (2, format!("text {operator} '{text}'")),
            Self::Flag => (2, "flag".to_owned()),
            Self::Not(inner) => (2, format!("!{}", inner.written(2))),
            Self::And(a, b) => (1, format!("{}&&{}", a.written(1), b.written(1))),
            Self::Or(a, b) => (0, format!("{} || {}", a.written(0), b.written(0))),
        };
        if tightness < around { format!("({text})") } else { text }
    }
}

fn plainly_matches(pattern: &str, text: &str) -> bool {
    fn within(members: &[char], c: char) -> bool {
        match members {
            [] => false,
            [low, '-', high, rest @ ..] => (*low <= c && c <= *high) || within(rest, c),
            [one, rest @ ..] => *one == c || within(rest, c),
        }
    }
    fn step(pattern: &[char], text: &[char]) -> bool {
        let one = |fits: &dyn Fn(char) -> bool, rest| {
            text.first().is_some_and(|&c| fits(c)) && step(rest, &text[1..])
        };
        match pattern {
            [] => text.is_empty(),
            ['*', rest @ ..] => (0..=text.len()).any(|taken| step(rest, &text[taken..])),
            ['?', rest @ ..] => one(&|_| true, rest),
            ['[', rest @ ..] => {
                let first = usize::from(rest.first() == Some(&'!'));
                match (first + 1..rest.len()).find(|&at| rest[at] == ']') {
                    Some(end) => {
                        one(&|c| within(&rest[first..end], c) != (first == 1), &rest[end + 1..])
                    }
                    None => one(&|c| c == '[', rest),
                }
            }
            ['\\', own, rest @ ..] | [own, rest @ ..] => one(&|c| c == *own, rest),
        }
    }
    step(&pattern.chars().collect::<Vec<_>>(), &text.chars().collect::<Vec<_>>())
}

fn words(pieces: &'static [&str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

fn trees() -> impl Strategy<Value = Tree> {
    const ORDER: &[&str] = &["==", "!=", "<", "<=", ">", ">="];
    let wholes = prop_oneof![-3..4i128, select(vec![i64::MIN.into(), u64::MAX.into(), 1 << 63])];
    let operators = prop_oneof![6 => select(ORDER), 1 => Just("&")];
    let leaf = prop_oneof![
        3 => (select(&["u", "i", "any"][..]), operators, wholes)
            .prop_map(|(name, operator, constant)| Tree::Whole(name, operator, constant)),
        1 => (select(ORDER), -4..4).prop_map(|(op, n)| Tree::Real(op, f64::from(n) / 2.0)),
        1 => (select(&["==", "!=", "~"][..]), words(&["a", "b", "*", "?"], 3))
            .prop_map(|(operator, text)| Tree::Text(operator, text)),
        1 => Just(Tree::Flag),
    ];
    leaf.prop_recursive(6, 40, 2, |inner| {
        let boxed = inner.prop_map(Box::new);
        prop_oneof![
            boxed.clone().prop_map(Tree::Not),
            (boxed.clone(), boxed.clone()).prop_map(|(a, b)| Tree::And(a, b)),
            (boxed.clone(), boxed).prop_map(|(a, b)| Tree::Or(a, b)),
        ]
    })
}

fn rows() -> impl Strategy<Value = Row> {
    (
        select(vec![0, 1, 2, 3, 1 << 63, u64::MAX]),
        select(vec![i64::MIN, -2, -1, 0, 1, 3, i64::MAX]),
        select(vec![-1.5, 0.0, 0.5, 1.0, f64::NAN, f64::INFINITY]),
        any::<bool>(),
        words(&["a", "b"], 3),
    )
        .prop_map(|(u, i, real, flag, text)| Row { u, i, real, flag, text })
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn expressions_agree_with_a_plain_evaluator(
        tree in trees(),
        rows in prop::collection::vec(rows(), 6),
    ) {
        use Value::*;
        let expr = Expr::compile(&tree.written(0), &FIELDS).unwrap();
        for row in &rows {
            let Row { u, i, real, flag, ref text } = *row;
            let values = [Unsigned(u), Signed(i), F64(real), Bool(flag), Str(text), Signed(i)];
            prop_assert_eq!(expr.holds(&values), tree.holds(row), "{} on {:?}", expr.text(), row);
        }
    }

    #[test]
    fn globs_agree_with_a_plain_matcher(
        pattern in words(&["a", "é", "*", "*", "?", "[", "]", "!", "-", "\\", "[a-c]", "[!a]"], 6),
        texts in prop::collection::vec(words(&["a", "a", "b", "é", "[", "]", "-", "!"], 4), 20),
    ) {
        let glob = Glob::new(&pattern);
        for text in &texts {
            prop_assert_eq!(glob.matches(text), plainly_matches(&pattern, text), "{}", text);
            prop_assert!(!is_literal(&pattern) || glob.matches(text) == (*text == pattern));
        }
    }

    #[test]
    fn any_text_is_compiled_or_refused_with_a_place_in_it(
        text in words(&[
            "u", "text", "any", "data", "flag", " ", "(", ")", "!", "&&", "||", "==", "<", "&", "~",
            "1", "0x", "-", ".", "ms", "\"", "'", "é", "$",
        ], 8),
    ) {
        if let Err(error) = Expr::compile(&text, &FIELDS) {
            let position = error.position().unwrap();
            prop_assert!(position.command == text.trim() && position.command.is_char_boundary(position.offset));
        }
    }
}

fn holds(text: &str, value: Value<'_>) -> bool {
    Expr::compile(text, &FIELDS).unwrap().holds(&[value; FIELDS.len()])
}

#[test]
fn values_of_every_type_are_compared_by_what_they_mean() {
    use Value::*;
    for (text, value, verdict) in [
        ("u == 012 && u == 0xa && u > -1", Unsigned(10), true),
        ("real == 0.1", F32(0.1), true),
        ("real > 2 && real < 2.5e0", F64(2.25), true),
        ("any > 9007199254740992.0", Unsigned((1 << 53) + 1), true),
        ("flag == TRUE && flag != 0 && any", Bool(true), true),
        ("any == 'x'", Char('x'), true),
        ("any ~ 'Err(*'", Formatted("Err(Closed)"), true),
        ("any == 1 || any != 1", Str("1"), false),
        ("text ~ '!fix*'", Str("fixture"), false),
        ("data == 0x00ff && data ~ '??'", Bytes(&[0, 255]), true),
        ("data == 'ab'", CutBytes(b"ab"), false),
        ("duration > 1.5ms && $duration < 1500002", Unsigned(1_500_001), true),
        ("common_pid > 0 && CPU >= 0 && comm ~ '*'", Bool(false), true),
    ] {
        assert_eq!(holds(text, value), verdict, "{text}");
    }
    let expr = Expr::compile("i != 0", &FIELDS).unwrap();
    assert!(expr.uses(1) && !expr.uses(0) && !expr.holds(&[]));
}

#[test]
fn a_refusal_points_at_the_fault_and_says_how_to_mend_it() {
    for (text, offset, words) in [
        ("u == 1 && txet == 'a'", 10, "closest: text"),
        ("nothing == 1", 0, "the fields are u, i,"),
        ("u = 1", 2, "takes ==, !="),
        ("u == 1 | i == 2", 7, "&& or ||"),
        ("(u == 1", 0, "never closed"),
        ("u == 1)", 6, "closes nothing"),
        ("text == users", 8, "in quotes"),
        ("text < 'a'", 5, "text takes"),
        ("u > 20ms", 4, "only time fields"),
        ("u > 1.5", 4, "whole number"),
        ("flag == 2", 8, "neither true nor false"),
        ("u ==", 4, "value is missing"),
    ] {
        let error = Expr::compile(text, &FIELDS).unwrap_err();
        assert!(error.to_string().contains(words), "{text}: {error}");
        assert_eq!(error.position().unwrap().offset, offset, "{text}");
    }
}

#[test]
fn the_limits_are_as_stated() {
    let nested = |depth| format!("{}flag{}", "(".repeat(depth), ")".repeat(depth));
    assert!(holds(&nested(MAX_DEPTH), Value::Bool(true)));
    assert!(Expr::compile(&nested(MAX_DEPTH + 1), &FIELDS).is_err());
    let negated = |count| format!("{}flag", "!".repeat(count));
    assert!(holds(&negated(MAX_LENGTH - 4), Value::Bool(true)));
    assert_eq!(Expr::compile(&negated(MAX_LENGTH - 3), &FIELDS).unwrap_err().errno(), Errno::E2BIG);
    assert!(!Glob::new(&"*a".repeat(500)).matches(&format!("{}b", "a".repeat(2000))));
}
