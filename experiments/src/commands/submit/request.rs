//! What the user has asked of sbatch, by its options or by its variables.

use std::ffi::OsString;

/// One of sbatch's options, as its manual names it.
#[derive(Clone, Copy)]
struct Name {
    long: &'static str,
    short: Option<char>,
    variable: Option<&'static str>,
}

const fn name(long: &'static str, short: Option<char>, variable: Option<&'static str>) -> Name {
    Name {
        long,
        short,
        variable,
    }
}

/// The short options that take no value, behind which another may follow in the same word.
const FLAGS: [char; 6] = ['H', 'O', 'Q', 's', 'v', 'W'];
const ARRAY: Name = name("array", Some('a'), Some("SBATCH_ARRAY_INX"));
const GRES: Name = name("gres", None, Some("SBATCH_GRES"));
const TRES: Name = name("tres-per-task", None, Some("SBATCH_TRES_PER_TASK"));
const GPUS: [Name; 4] = [
    name("gpus", Some('G'), Some("SBATCH_GPUS")),
    name("gpus-per-node", None, Some("SBATCH_GPUS_PER_NODE")),
    name("gpus-per-task", None, Some("SBATCH_GPUS_PER_TASK")),
    name("gpus-per-socket", None, None),
];
const CPUS: [Name; 2] = [
    name("cpus-per-task", Some('c'), None),
    name("cpus-per-gpu", None, Some("SBATCH_CPUS_PER_GPU")),
];

pub struct Request<'a>(Vec<&'a str>);

impl<'a> Request<'a> {
    pub fn new(options: &'a [OsString]) -> Self {
        Self(options.iter().filter_map(|it| it.to_str()).collect())
    }

    pub fn has_array(&self) -> bool {
        self.value(ARRAY).is_some()
    }

    /// The options for a GPU and for `cpus`, where the user gave none: Slurm rejects a job that
    /// asks for either in two ways.
    pub fn lacks_for_a_card(&self, cpus: usize) -> Vec<String> {
        let has_any = |names: &[Name]| names.iter().any(|&name| self.value(name).is_some());
        let mut lacking = Vec::new();
        let has_gpu = has_any(&GPUS) || self.lists(&["gpu", "mps", "shard"]);
        if !has_gpu {
            // A later --gres replaces an earlier one, so it repeats the user's other resources.
            let others = self
                .value(GRES)
                .filter(|it| !it.eq_ignore_ascii_case("none"));
            let others = others.map_or_else(String::new, |others| others + ",");
            lacking.push(format!("--gres={others}gpu:1"));
        }
        if !has_any(&CPUS) && !self.lists(&["cpu"]) {
            lacking.push(format!("--cpus-per-task={cpus}"));
        }
        lacking
    }

    /// Whether a list such as `gpu:h100:1,nvme:100` or `cpu=4,gres/gpu=1` has one of `resources`.
    fn lists(&self, resources: &[&str]) -> bool {
        let mut lists = [GRES, TRES].into_iter().filter_map(|it| self.value(it));
        lists.any(|list| {
            let mut words = list.split([',', ':', '=', '/']);
            words.any(|word| resources.contains(&word))
        })
    }

    /// The last option wins, and any option wins over the variable.
    fn value(&self, name: Name) -> Option<String> {
        let value_at = |(index, word): (usize, &&'a str)| {
            let next = self.0.get(index + 1).copied().unwrap_or_default();
            let Some(long) = word.strip_prefix("--") else {
                let options = word.strip_prefix('-')?.trim_start_matches(FLAGS);
                let rest = options.strip_prefix(name.short?)?;
                return Some(if rest.is_empty() { next } else { rest });
            };
            // sbatch takes any beginning of a name that is not ambiguous.
            let (given, value) = long.split_once('=').unwrap_or((long, next));
            (!given.is_empty() && name.long.starts_with(given)).then_some(value)
        };
        let given = self.0.iter().enumerate().rev().find_map(value_at);
        let variable = || std::env::var(name.variable?).ok();
        (given.map(str::to_owned).or_else(variable)).filter(|value| !value.is_empty())
    }
}
