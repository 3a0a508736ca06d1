//! One line as an expression, a histogram, a glob, a number and a symbol. A second line is a value.

#![no_main]

use ftrace_sdk::__private::{Field, Kind, Value};
use ftrace_sdk::fuzzing::{Expr, Glob, Parsed, Spec, closest, number};

const FIELDS: &[Field] = &[
    Field { name: "u", kind: Kind::Unsigned(1) },
    Field { name: "i", kind: Kind::Signed(8) },
    Field { name: "f", kind: Kind::Float },
    Field { name: "b", kind: Kind::Bool },
    Field { name: "s", kind: Kind::Str },
    Field { name: "y", kind: Kind::Bytes },
    Field { name: "t", kind: Kind::Time },
    Field { name: "a", kind: Kind::Any },
];

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, other) = input.split_once('\n').unwrap_or((input, "users"));
    if let Ok(expr) = Expr::compile(text, FIELDS) {
        let values = [
            Value::Unsigned(u64::MAX),
            Value::Signed(i64::MIN),
            Value::F32(1e30),
            Value::F64(f64::NAN),
            Value::Char('é'),
            Value::Str(other),
            Value::Bytes(other.as_bytes().get(1..).unwrap_or_default()),
        ];
        let listed = Expr::compile(expr.text(), FIELDS).expect("a listed filter is taken back");
        for values in values.map(|value| [value; FIELDS.len()]) {
            assert_eq!(expr.holds(&values), listed.holds(&values));
        }
    }
    if let Ok((spec, _)) = Spec::parse(text, FIELDS) {
        let listed = spec.to_string();
        let (again, _) = Spec::parse(&listed, FIELDS).expect("a listed histogram is taken back");
        assert_eq!(again.to_string(), listed);
    }

    let glob = Glob::new(text);
    assert!(!glob.matches(other) || other.contains(&glob.longest_literal()));
    let escaped: String = other.chars().flat_map(|c| ['\\', c]).collect();
    assert!(Glob::new(&escaped).matches(other));

    let _ = (number::unsigned(text), number::nanos(text, 1000), closest(text, [other]));

    let name = Parsed::new(text).with_trait();
    assert!(!name.is_empty() && !name.contains(char::is_whitespace), "{name:?}");
});
