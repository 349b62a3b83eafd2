//! The pages that are generated from the executable. `INSTA_UPDATE=always` rewrites them.

use std::fmt::Write;
use std::fs;

use serde_json::Value;

use crate::{Folder, repository};

#[track_caller]
fn check(name: &str, page: &str) {
    let path = repository().join("docs/reference").join(name);
    if std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        fs::write(&path, page).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "{name} is stale; set INSTA_UPDATE=always");
}

#[test]
fn the_page_of_commands_is_their_help() {
    let folder = Folder::with("");
    let help = |command: &str| folder.succeeds(&format!("{command} --help")).stdout;
    let overview = help("");
    let commands = overview.lines().skip_while(|it| *it != "Commands:").skip(1);
    let commands = commands.map_while(|it| it.split_whitespace().next());
    let mut page = "# Commands\n\nGenerated from `--help`.\n".to_owned();
    for command in commands.filter(|it| *it != "help") {
        let text = help(command);
        let lines = Vec::from_iter(text.lines().map(str::trim_end));
        write!(
            page,
            "\n## {command}\n\n```text\n{}\n```\n",
            lines.join("\n")
        )
        .unwrap();
    }
    check("commands.md", &page);
}

#[test]
fn the_page_of_keys_is_the_schema() {
    let schema = Folder::with("").succeeds("schema").stdout;
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let mut page = "# Keys of a manifest\n\nGenerated from the schema. [Manifests](manifest.md) \
        has the defaults and the rules. Keys in bold are required.\n"
        .to_owned();
    write_table(&mut page, &schema, "", &schema);
    check("keys.md", &page);
}

/// The keys of `table`, which lies at `path`, and then those of the tables within it.
fn write_table(page: &mut String, schema: &Value, path: &str, table: &Value) {
    let keys = table["properties"].as_object().unwrap();
    let heading = match path {
        "" => "The top level".into(),
        _ => format!("`{path}`"),
    };
    write!(page, "\n## {heading}\n\n| Key | Meaning |\n|---|---|\n").unwrap();
    for (key, value) in keys {
        let described = [Some(value), table_in(schema, value)].into_iter().flatten();
        let mut meaning = described.filter_map(|it| it["description"].as_str());
        let meaning = meaning.next().unwrap_or_default().replace('\n', " ");
        let required = table["required"].as_array();
        let is_required = required.is_some_and(|it| it.iter().any(|it| it == key));
        let mark = if is_required { "**" } else { "" };
        writeln!(page, "| {mark}`{key}`{mark} | {meaning} |").unwrap();
    }
    // The keys of `axes` are those of the other tables.
    for (key, value) in keys.iter().filter(|it| it.0 != "axes") {
        if let Some(inner) = table_in(schema, value) {
            let path = format!("{path}.{key}");
            write_table(page, schema, path.trim_start_matches('.'), inner);
        }
    }
}

/// The table with fixed keys that `value` may be, or be a list of.
fn table_in<'a>(schema: &'a Value, value: &'a Value) -> Option<&'a Value> {
    if let Some(reference) = value["$ref"].as_str() {
        return table_in(schema, schema.pointer(&reference[1..])?);
    }
    if value["additionalProperties"] == false && value["properties"].is_object() {
        return Some(value);
    }
    let alternatives = ["allOf", "anyOf", "oneOf"].into_iter();
    let alternatives = alternatives.filter_map(|it| value[it].as_array()).flatten();
    (alternatives.chain(value.get("items"))).find_map(|it| table_in(schema, it))
}
