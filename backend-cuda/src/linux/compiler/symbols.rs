//! Finds a kernel by the name that its source gives it.

use anyhow::{Result, bail};
use cpp_demangle::{DemangleOptions, Symbol};

/// The one of `symbols` that is `name`, or that C++ has made of `name`.
pub fn find<'a>(name: &str, symbols: &[&'a str]) -> Result<&'a str> {
    if let Some(exact) = symbols.iter().find(|symbol| **symbol == name) {
        return Ok(exact);
    }
    let wanted = name.replace(' ', "");
    let is_named = |symbol: &&str| {
        let full = plain(symbol).replace(' ', "");
        let base = full.split('<').next().unwrap_or_default();
        let in_namespace = format!("::{wanted}");
        [&full, base]
            .iter()
            .any(|it| *it == wanted || it.ends_with(&in_namespace))
    };
    match symbols.iter().copied().filter(is_named).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] if symbols.is_empty() => bail!("there is no kernel `{name}`, nor any other"),
        [] => {
            let names: Vec<_> = symbols.iter().map(|symbol| plain(symbol)).collect();
            bail!("there is no kernel `{name}`, only `{}`", names.join("`, `"))
        }
        ref several => bail!(
            "several kernels are called `{name}`; name one of `{}`",
            several.join("`, `")
        ),
    }
}

fn plain(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    // A name such as `f` would pass for a type.
    let mangled = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok());
    let plain = mangled
        .flatten()
        .and_then(|it| it.demangle_with_options(&options).ok());
    plain.unwrap_or_else(|| symbol.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_through_mangling_namespaces_and_templates() {
        let symbols = [
            "f",
            "_Z5saxpyifPfS_",
            "_ZN4blas5scaleEPf",
            "_Z3sumIfLi32EEvPT_",
            "_Z3sumIdLi32EEvPT_",
        ];
        let find = |name| find(name, &symbols).map_err(|error| error.to_string());
        assert_eq!(find("f"), Ok(symbols[0]));
        assert_eq!(find("saxpy"), Ok(symbols[1]));
        assert_eq!(
            [find("scale"), find("blas::scale")],
            [Ok(symbols[2]), Ok(symbols[2])]
        );
        assert_eq!(find("sum<double,32>"), Ok(symbols[4]));
        assert!(find("sum").unwrap_err().starts_with("several kernels"));
        assert!(
            find("axpy")
                .unwrap_err()
                .contains("only `f`, `saxpy`, `blas::scale`")
        );
    }
}
