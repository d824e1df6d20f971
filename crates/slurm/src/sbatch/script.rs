//! A batch script, and the `#SBATCH` lines at its top.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
};

use anyhow::{Context, Result, ensure};
use muster_model::{check_script, limits};

use crate::options::{Given, Operands, Syntax};

/// Reads the script in the file at `path`, or else on stdin.
pub fn read(path: Option<&OsString>) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let most = limits::SCRIPT_BYTES as u64 + 1;
    match path {
        Some(path) => File::open(path)
            .and_then(|file| file.take(most).read_to_end(&mut text))
            .with_context(|| format!("Unable to open file {}", path.display()))?,
        None => io::stdin().take(most).read_to_end(&mut text).context("cannot read the script")?,
    };
    check_script(&text)?;
    ensure!(
        text.starts_with(b"#!"),
        "This does not look like a batch script. Its first line must be #! and the path of an interpreter, \
         such as #!/bin/sh"
    );
    Ok(text)
}

/// The options in the comments before the first command.
pub fn directives(text: &[u8], syntax: &Syntax, reads_others: bool) -> Result<Given> {
    let lines = (1..).zip(text.split(|&byte| byte == b'\n'));
    let heading = lines.take_while(|(_, line)| line.trim_ascii().first().is_none_or(|&first| first == b'#'));
    let mut given = Given::default();
    let mut others = None;
    for (number, line) in heading {
        if let Some(options) = line.strip_prefix(b"#SBATCH") {
            let starts_another = matches!(options.trim_ascii(), b"hetjob" | b"packjob");
            ensure!(
                !starts_another,
                "line {number} of the script: heterogeneous jobs are not supported by Muster"
            );
            let read = || syntax.parse(words(options)?, Operands::Anywhere)?.without_operands();
            given = given.then(read().with_context(|| format!("line {number} of the script"))?);
        } else if line.starts_with(b"#PBS ") || line.starts_with(b"#BSUB ") {
            others = others.or(Some(number));
        }
    }
    match others.filter(|_| reads_others && !given.has("ignore-pbs")) {
        Some(number) => anyhow::bail!(
            "line {number} of the script: #PBS and #BSUB lines are not supported by Muster; --ignore-pbs skips them"
        ),
        None => Ok(given),
    }
}

/// Splits at spaces outside quotes, up to any comment. Nothing is expanded.
fn words(line: &[u8]) -> Result<Vec<OsString>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = line.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (b'"' | b'\'', None) => {
                word.get_or_insert_default();
                quote = Some(byte);
            }
            _ if quote == Some(byte) => quote = None,
            (b'#', None) => break,
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    ensure!(quote.is_none(), "a quote is not closed");
    Ok(words.into_iter().chain(word).map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn directives_end_at_the_first_command() {
        let script = "#!/bin/sh\n\n#SBATCH -J nf-A_(1) -c 2 # -c 3\n  # note\n##SBATCH -c4\n#SBATCH --comment='a #b'\n\
                      true\n#SBATCH -c 5";
        let given = directives(script.as_bytes(), &super::super::syntax(), true).unwrap();
        let values = ["job-name", "cpus-per-task", "comment"].map(|name| given.text(name).unwrap());
        assert_eq!(values, ["nf-A_(1)", "2", "a #b"]);
        for (line, cause) in [("#SBATCH -J 'a", "quote"), ("#SBATCH -J a b", "\"b\""), ("#PBS -q x", "#PBS")]
        {
            let error =
                directives(format!("#!\n{line}").as_bytes(), &super::super::syntax(), true).unwrap_err();
            assert!(
                format!("{error:#}").starts_with("line 2") && format!("{error:#}").contains(cause),
                "{error:#}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn quoted_words_come_back_whole(expected in prop::collection::vec("[a#$ \"'\\\\]{0,5}", 0..5)) {
            let quoted = expected.iter().map(|word| format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"")));
            let line = Vec::from_iter(quoted).join("\t ") + " # the rest";
            prop_assert_eq!(words(line.as_bytes()).unwrap(), Vec::from_iter(expected.iter().map(OsString::from)));
        }
    }
}
