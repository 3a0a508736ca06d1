//! The attribute on impl blocks, traits and modules, and `skip`.

use ftrace_sdk::{traced, traced as renamed};

use crate::trace::{calls, listed};

struct Db;

#[traced]
impl Db {
    const fn new() -> Self {
        Self
    }

    fn covered(&self) {}

    #[traced(skip)]
    fn skipped(&self) {}

    #[cfg_attr(true, traced(skip))]
    fn skipped_by_cfg(&self) {}

    #[renamed(name = "attribute::members::own_name")]
    fn with_options(&self) {}

    #[cfg(false)]
    fn absent(&self) {}
}

#[traced]
trait Store {
    fn required(&self);

    fn provided(&self) {
        self.required();
    }
}

impl Store for Db {
    fn required(&self) {}
}

#[traced]
mod outer {
    #![allow(dead_code)]

    pub fn free() {}

    const fn constant() {}

    struct Inside;

    impl Inside {
        fn method() {}
    }

    mod inner {
        async fn deep() {}
    }

    #[ftrace_sdk::traced(skip)]
    mod quiet {
        fn hidden() {}
    }
}

#[test]
fn members_are_listed_before_any_call() {
    assert_eq!(
        listed(module_path!()),
        [
            "Db::covered",
            "Store::provided",
            "outer::Inside::method",
            "outer::free",
            "outer::inner::deep",
            "own_name"
        ]
    );
}

#[test]
fn each_member_is_recorded_once() {
    let calls = calls(|| {
        let db = const { Db::new() };
        db.covered();
        db.skipped();
        db.skipped_by_cfg();
        db.with_options();
        db.provided();
        outer::free();
    });
    assert_eq!(calls, ["Db::covered", "own_name", "Store::provided", "outer::free"]);
}
