//! From what the user typed, a job file or flags and a command, to a checked [`JobSpec`].

mod allocation;
pub mod file;
mod flags;
pub mod input;
mod locate;
mod submitter;
pub mod suggest;

use std::{ffi::OsString, path::Path};

use clap::{Args, ValueHint};
use muster_model::{Command, GroupSpec, Groups, JobSpec, OsText};

use self::flags::{GroupFlags, JobFlags};
pub use self::{
    allocation::AllocationArgs,
    file::{decode, report},
    flags::{label, resource, table_of},
    locate::{Fault, Format},
    submitter::Submitter,
};
use crate::exit::BadInput;

#[derive(Args)]
pub struct JobArgs {
    /// A job file: JSON if its name ends in .json, and otherwise TOML
    // A list, so that a command typed without `--` gets a hint and not a parser's complaint.
    #[arg(value_name = "JOBFILE", value_hint = ValueHint::FilePath)]
    words: Vec<OsString>,
    /// A program and its arguments, which reach it untouched
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    group: GroupFlags,
}

impl JobArgs {
    /// The job, complete with the submitter's folder and environment.
    pub fn into_spec(self) -> Result<JobSpec, BadInput> {
        self.into_spec_of(&Submitter::this_process())
    }

    /// The same for a `submitter` that may be another process.
    pub fn into_spec_of(self, submitter: &Submitter) -> Result<JobSpec, BadInput> {
        let folder = &submitter.folder;
        let mut spec = match (&self.words[..], &self.command[..]) {
            ([], []) if !self.group.has_app() => {
                return Err(BadInput("give a job file, or a command after `--`".into()));
            }
            ([], _) => of_one_group(self.group.into_group(self.command)?, folder)?,
            ([path], []) => {
                self.group.refuse_beside_file()?;
                file::load(path.as_ref(), self.job.kind(), folder).map_err(|fault| with_hint(fault, path))?
            }
            (words, command) => return Err(BadInput(separator_hint(&[words, command].concat()))),
        };
        self.job.apply(&mut spec);
        spec.impose_variables_on_images();
        submitter.complete(spec).map_err(flags::blame)
    }
}

/// The job that `text` describes as a job file in JSON would.
pub fn from_json(text: &str, submitter: &Submitter) -> Result<JobSpec, BadInput> {
    let spec = file::parse(text.as_bytes(), Format::Json, "spec", None, &submitter.folder)?;
    submitter.complete(spec).map_err(|error| BadInput(error.message))
}

fn of_one_group(group: GroupSpec, folder: &Path) -> Result<JobSpec, BadInput> {
    let groups = Groups(vec![(GroupSpec::DEFAULT_NAME.into(), group)]);
    let mut spec = JobSpec { groups, ..JobSpec::default() };
    input::read_entries(&mut spec, folder).map_err(flags::blame)?;
    Ok(spec)
}

/// A word that is not named like a job file was probably meant as a command.
fn with_hint(fault: BadInput, path: &OsString) -> BadInput {
    match locate::Format::named_by(Path::new(path)) {
        Some(_) => fault,
        None => BadInput(format!("{fault}\n{}", separator_hint(std::slice::from_ref(path)))),
    }
}

fn separator_hint(words: &[OsString]) -> String {
    let command = Command::Program(words.iter().cloned().map(OsText::from).collect());
    format!("give one job file, or put `--` before a command: -- {}", crate::show::command(&command))
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use clap::Parser;
    use muster_model::{Cpus, JobId};

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        job: JobArgs,
    }

    fn spec_of<T: Into<OsString>>(words: impl IntoIterator<Item = T>) -> Result<JobSpec, String> {
        let words = std::iter::once("submit".into()).chain(words.into_iter().map(Into::into));
        let line = Line::try_parse_from(words).map_err(|error| error.to_string())?;
        line.job.into_spec().map_err(|fault| fault.0)
    }

    #[test]
    fn flags_fill_the_one_group() {
        let spec = spec_of("--array 1-100%4 --cpus 0.5 --priority -3 --after 1,2 --no-rerun -- a".split(' '));
        let spec = spec.unwrap();
        let group = &spec.groups.0[0].1;
        assert_eq!((group.tasks(), group.max_running, group.cpus), (100, Some(4), Some(Cpus(500))));
        assert_eq!((spec.priority, spec.after, group.rerun), (-3, vec![JobId(1), JobId(2)], Some(false)));
    }

    #[test]
    fn bytes_that_are_not_text_arrive_intact() {
        let words: [&[u8]; 8] = [b"--env", b"K\xff==\xfe", b"--cwd", b"/\xff", b"--", b"a", b"", b"\xff"];
        let spec = spec_of(words.map(|word| OsString::from_vec(word.into()))).unwrap();
        let text = |bytes: &[u8]| OsText(bytes.into());
        assert_eq!(spec.env.0[&text(b"K\xff")], text(b"=\xfe"));
        assert_eq!(spec.cwd, Some(text(b"/\xff")));
        assert_eq!(spec.groups.0[0].1.command.argv(), [text(b"a"), text(b""), text(b"\xff")]);
    }

    #[test]
    fn flags_override_a_file() {
        let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
        let text = "name = 'old'\npriority = 2\nenv = { A = '1', B = '1' }\ngroups.a.command = 'true'";
        std::fs::write(&file, text).unwrap();
        let spec = spec_of([file.path().to_str().unwrap(), "--name", "new", "--env", "B=2"]).unwrap();
        assert_eq!((spec.name.as_deref(), spec.priority), (Some("new"), 2));
        assert_eq!((&spec.env.0[&"A".into()], &spec.env.0[&"B".into()]), (&"1".into(), &"2".into()));
    }

    #[test]
    fn flags_say_what_a_file_does() {
        let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
        let text = "queue = 'q'\nhold = true\nrestarts = 2\n[groups.main]\ncommand = ['a']\ncount = 4\n\
            resources = { gpu = 0.5, licence = 1 }\nrequires = { disk = 'a,b' }\npin = true\n\
            signal = 'USR1'\nwarn = '1m'\nmin_count = 2\nper_node = 2";
        std::fs::write(&file, text).unwrap();
        let flags = "--gang --queue q --hold --restarts 2 --count 4 --resource gpu=0.5 --resource licence=1 \
            --requires disk=a,b --pin --signal sigusr1 --warn 1m --min-count 2 --per-node 2 -- a";
        assert_eq!(
            spec_of([file.path().to_str().unwrap(), "--gang"]).unwrap(),
            spec_of(flags.split(' ')).unwrap()
        );
    }

    #[test]
    fn mistakes_name_the_flag_or_the_fix() {
        for (line, expected) in [
            ("--count 0 -- a", "--count: a group needs at least one task"),
            ("--memory 4 -- a", "--memory: no program runs in 4 B"),
            ("--array 1-9%2 --max-running 3 -- a", "not both"),
            ("--env A -- a", "NAME=VALUE"),
            ("--each-line /no/such -- a", "--each-line: cannot read /no/such"),
            ("job.toml --max-running 2", "--max-running cannot be used with a job file"),
            ("job.toml --resource gpu=1", "--resource cannot be used with a job file: set `resources`"),
            ("--resource gpu -- a", "NAME=AMOUNT"),
            ("--resource gpus=1 -- a", "is called `gpu`"),
            ("--resource gpu=1.5 -- a", "--resource: ask for a whole number"),
            ("--resource gpu=1 --resource GPU=2 -- a", "gpu is given twice"),
            ("--requires arch= -- a", "--requires: the value of the label arch"),
            ("--signal SEGV -- a", "write one of HUP"),
            ("--signal STOP -- a", "--signal: a task cannot act on STOP"),
            ("--warn-to steps -- a", "--warn-to: say which signal"),
            ("--time 1m --warn 2m -- a", "--warn: the warning must be shorter"),
            ("--pin --cpus 0.5 -- a", "--pin: a pinned task needs whole cpus"),
            ("--restarts 1 -- a", "give --gang"),
            ("--gang --count 4 --per-node 3 -- a", "--per-node: "),
            ("--image=--privileged -- a", "--image: \"--privileged\" cannot name an image"),
            ("echo hello", "-- echo hello"),
            ("hostname", "-- hostname"),
        ] {
            let fault = spec_of(line.split(' ')).unwrap_err();
            assert!(fault.contains(expected), "{line}: {fault}");
        }
    }
}
