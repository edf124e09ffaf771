//! Writes many JSON values so that each text, list and object that they share is there only once.
//!
//! `page/scripts/archive.js` reads it. The table is a list of entries. An entry is a string, or a
//! list of items whose first is `null` for an array, and for an object the array of its names. An
//! item is a number, a boolean or `null`, or as a string the index of an entry in base 16.

use foldhash::HashMap;
use serde_json::Value;

#[derive(Default)]
pub(super) struct Packer {
    /// The entries, with commas between them.
    table: String,
    indexes: HashMap<String, usize>,
}

impl Packer {
    /// Adds a value to the table, and gives the JSON of the item that stands for it.
    pub fn pack(&mut self, value: &Value) -> String {
        let entry = match value {
            Value::Number(number) => {
                let text = number.to_string();
                return text.strip_suffix(".0").unwrap_or(&text).into();
            }
            Value::Null | Value::Bool(_) => return value.to_string(),
            Value::String(_) => value.to_string(),
            Value::Array(items) => self.list("null", items),
            Value::Object(fields) => {
                let names = self.pack(&fields.keys().map(String::as_str).collect());
                self.list(&names, fields.values())
            }
        };
        let next = self.indexes.len();
        let index = *self.indexes.entry(entry).or_insert_with_key(|entry| {
            self.table.extend([if next == 0 { "" } else { "," }, entry]);
            next
        });
        format!("\"{index:x}\"")
    }

    fn list<'a>(&mut self, head: &str, items: impl IntoIterator<Item = &'a Value>) -> String {
        let items: String = items.into_iter().map(|it| format!(",{}", self.pack(it))).collect();
        format!("[{head}{items}]")
    }

    /// The size of the table so far.
    pub fn bytes(&self) -> usize {
        self.table.len()
    }

    /// The table as JSON.
    pub fn finish(self) -> String {
        format!("[{}]", self.table)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_two_values_share_is_written_once() {
        let mut packer = Packer::default();
        let items =
            [2.0, 0.5].map(|held| packer.pack(&json!({ "held": held, "tags": ["a", "a"] })));
        assert_eq!(items, [r#""5""#, r#""6""#]);
        let table =
            r#"["held","tags",[null,"0","1"],"a",[null,"3","3"],["2",2,"4"],["2",0.5,"4"]]"#;
        assert_eq!(packer.finish(), table);
    }
}
