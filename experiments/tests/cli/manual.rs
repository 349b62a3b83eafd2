//! The commands that the manual shows work.

use std::collections::BTreeSet;
use std::fs;

use fgpu_analysis::{PolicyRow, Row, VariationRow};

use crate::{Folder, repository};

fn page(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap()
}

/// The paths of the README and of all pages.
fn pages() -> Vec<String> {
    let folders = ["docs", "docs/how-to", "docs/reference", "docs/internals"];
    let in_folder = |folder| {
        let entries = fs::read_dir(repository().join(folder)).unwrap();
        entries.map(move |it| format!("{folder}/{}", it.unwrap().file_name().display()))
    };
    let files = folders.into_iter().flat_map(in_folder);
    let pages = files.filter(|it| it.ends_with(".md"));
    pages.chain(["README.md".into()]).collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap())
}

#[track_caller]
fn run(folder: &Folder, command: &str) -> String {
    let output = folder.shell(command);
    assert_eq!(output.status, Some(0), "{command}\n{}", output.stderr);
    output.stdout
}

/// Each TOML block begins with its file's name, and a `text` block is part of the last output.
#[test]
fn getting_started_runs_as_it_is_written() {
    let (page, folder) = (page("docs/getting-started.md"), Folder::with(""));
    let (_, tour) = page.split_once("## A first run").unwrap();
    let (tour, _) = tour.split_once("## Next").unwrap();
    let mut printed = String::new();
    for (language, text) in blocks(tour) {
        match language {
            "toml" => folder.write(&text.lines().next().unwrap()["# ".len()..], text),
            "sh" => printed = run(&folder, &format!("set -e\n{text}")),
            _ => assert!(printed.contains(text), "{printed}"),
        }
    }
    let readme = self::page("README.md");
    let (_, shown) = blocks(&readme).find(|it| it.0 == "text").unwrap();
    assert!(run(&folder, "fgpu figures results/quickstart-sim").contains(shown));
    check_quickstart(&folder);
    let named = tour.split('`').filter(|it| it.starts_with("results/"));
    let named = Vec::from_iter(named.map(|path| (path, folder.path(path).exists())));
    assert!(
        !named.is_empty() && named.iter().all(|it| it.1),
        "{named:?}"
    );
}

fn check_quickstart(folder: &Folder) {
    let dir = "results/quickstart-sim";
    let kinds = [
        "interference",
        "isolation",
        "latency",
        "partitions",
        "runtime",
    ];
    let files = |kind| ["pdf", "png", "svg"].map(|format| format!("{kind}-v100-2.{format}"));
    assert_eq!(
        folder.list(&format!("{dir}/figures")),
        kinds.map(files).concat()
    );
    let rows = VariationRow::from_csv(&folder.read(&format!("{dir}/variation.csv"))).unwrap();
    let worst = |mechanism: &str| {
        let rows = rows
            .iter()
            .filter(|row| row.mechanism.as_str() == mechanism);
        rows.map(|row| row.variation_pct).reduce(f64::max).unwrap()
    };
    assert!(
        worst("sm-color") < 15.0 && worst("sm") > 30.0 && worst("mps-qos") > 30.0,
        "{rows:?}"
    );
}

/// Writes the blocks of a page that begin with their file's name, and runs its commands.
fn follow(name: &str, folder: &Folder) -> String {
    let page = page(name);
    let page = page.split("## In Rust").next().unwrap();
    for (_, text) in blocks(page).filter(|it| ["toml", "python"].contains(&it.0)) {
        folder.write(&text.lines().next().unwrap()["# ".len()..], text);
    }
    let commands = String::from_iter(blocks(page).filter(|it| it.0 == "sh").map(|it| it.1));
    let package = repository()
        .join("backend-cuda/python")
        .display()
        .to_string();
    let package = shlex::try_quote(&package).unwrap();
    let path = format!("export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH={package}:$PYTHONPATH");
    run(folder, &format!("set -e; {path}\n{commands}"))
}

#[test]
#[ignore = "slow"]
fn the_slo_question_is_answered_as_it_is_written() {
    let (name, folder) = ("docs/how-to/slo.md", Folder::with(""));
    assert!(follow(name, &folder).contains(": it keeps the SLO"));
    assert!(folder.path("results/mine-tune/tuned.toml").exists());
    let page = page(name);
    let (_, advice) = blocks(&page).find(|it| it.0 == "text").unwrap();
    assert!(run(&folder, "fgpu tune serving").contains(advice.replace('\n', " ").trim()));
}

#[test]
#[ignore = "needs NumPy"]
fn the_policies_on_their_page_keep_the_deadlines() {
    let folder = Folder::with("");
    follow("docs/how-to/policy.md", &folder);
    let policies = folder.read("results/fewest-sim/policies.csv");
    assert!(policies.contains(",fewest,sm,0.0,"), "{policies}");
    let rows = PolicyRow::from_csv(&folder.read("results/lend-sim/policies.csv")).unwrap();
    let [lend, equal] = ["lend", "equal"].map(|name| {
        let row = rows.iter().find(|it| it.policy.as_str() == name).unwrap();
        assert_eq!(row.slo_met, Some(true));
        row.best_effort_throughput.unwrap()
    });
    assert!(lend > equal, "{lend} {equal}");
}

/// Those in blocks and in running text, without their comments.
fn commands(page: &str) -> impl Iterator<Item = &str> {
    let pieces = page.lines().flat_map(|line| line.split('`'));
    let commands = pieces.map(str::trim).filter(|it| it.starts_with("fgpu "));
    commands.map(|it| it.split(" #").next().unwrap().trim_end())
}

/// What is run for `command`; nothing if it has a placeholder or needs an earlier command's files.
fn form_to_run(command: &str, folder: &Folder) -> Option<String> {
    let words = Vec::from_iter(command.split(' '));
    let is_placeholder =
        |word: &str| word.starts_with(|c: char| c == '[' || c.is_ascii_uppercase());
    let is_missing = |word: &str| {
        let is_path = word.ends_with(".toml") || word.contains('/');
        is_path && !word.starts_with("docs/") && !folder.path(word).exists()
    };
    if (words[2..].iter()).any(|word| is_placeholder(word) || is_missing(word)) {
        return None;
    }
    match words[1..] {
        ["run", "quickstart", ..] if !command.contains("cuda") => Some(command.into()),
        ["run", manifest, .., "--dry-run"] | ["ptx", manifest, ..]
            if !manifest.starts_with('-') =>
        {
            Some(command.into())
        }
        // The others take minutes, or a card.
        ["run", manifest, ..] if !manifest.starts_with('-') => Some(format!("{command} --dry-run")),
        ["figures" | "compare", run, ..] if run.starts_with("docs/") => Some(command.into()),
        ["list" | "schema", ..] => Some(command.into()),
        _ => None,
    }
}

#[test]
#[ignore = "slow"]
fn the_commands_of_the_other_pages_are_taken() {
    let folder = Folder::with("");
    let source = repository().display().to_string();
    let source = shlex::try_quote(&source).unwrap();
    run(&folder, &format!("cp -R {source}/docs ."));
    let names = pages().into_iter();
    let names = names.filter(|it| it != "docs/getting-started.md");
    let pages = Vec::from_iter(names.map(|name| page(&name)));

    let shown = BTreeSet::from_iter(pages.iter().flat_map(|page| commands(page)));
    let forms = Vec::from_iter(shown.iter().filter_map(|it| form_to_run(it, &folder)));
    assert!(forms.len() >= 17, "{forms:#?}");
    for command in forms {
        run(&folder, &format!("rm -rf results; {command}"));
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    for name in pages().into_iter().chain(["CHANGELOG.md".into()]) {
        let (text, own) = (page(&name), repository().join(&name));
        let text = String::from_iter(text.split("```").step_by(2));
        let links = text
            .split("](")
            .skip(1)
            .map(|it| it.split(')').next().unwrap());
        for link in links.filter(|it| !it.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                own.clone()
            } else {
                own.with_file_name(file)
            };
            assert!(target.exists(), "{name}: {link}");
            if !anchor.is_empty() {
                let target = fs::read_to_string(target).unwrap();
                let mut headings = target.lines().filter(|it| it.starts_with('#'));
                assert!(headings.any(|it| anchor_of(it) == anchor), "{name}: {link}");
            }
        }
    }
}

fn anchor_of(heading: &str) -> String {
    let words = heading
        .trim_start_matches('#')
        .trim()
        .to_lowercase()
        .replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}
