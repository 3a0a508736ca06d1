//! Which triggers a `!ACTION [if CONDITION]` removes.

use super::{Action, Command, Trigger};
use crate::error::{Errno, Error, Quoted};
use crate::expr::Key;

#[derive(Clone)]
pub struct Removal {
    pub action: Action,
    is_counted: bool,
    condition: Option<(Key, String)>,
}

impl Removal {
    pub fn new(command: &Command, condition: Option<&str>) -> Self {
        let condition = condition.map(|text| (Key::of(text), Quoted(text).to_string()));
        Self { action: command.action.clone(), is_counted: command.count.is_some(), condition }
    }

    /// Takes the triggers that it means out of `list`, and tells how many they were.
    ///
    /// Without a condition, those are all that have the action. With one it is a single trigger: if
    /// a counted and an unlimited one have that condition, the one of the kind that was written.
    pub fn apply<T>(&self, list: &mut Vec<T>, trigger: impl Fn(&T) -> &Trigger) -> usize {
        let has_action = |item: &T| trigger(item).action.is(&self.action);
        let Some((key, _)) = self.condition else {
            return list.extract_if(.., |item| has_action(item)).count();
        };
        let meant = (0..list.len())
            .filter(|&at| has_action(&list[at]) && trigger(&list[at]).condition_key() == Some(key))
            .max_by_key(|&at| trigger(&list[at]).is_counted() == self.is_counted);
        meant.map(|at| list.remove(at)).into_iter().count()
    }

    /// The error for having removed nothing. `subject` begins the sentence.
    pub fn nothing_found(&self, subject: &str) -> Error {
        let action = &self.action;
        let Some((_, condition)) = &self.condition else {
            return Error::new(Errno::ENODEV, format!("{subject} {action} trigger to remove"));
        };
        let message = format!("{subject} {action} trigger with the condition {condition}");
        Error::new(Errno::ENODEV, message)
            .hint("give the condition as this file lists it, or none to remove them all")
    }
}
