use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const OPTIONS: Options = Options {
    honoured: &[
        ("n|noheader", ""),
        ("u|user|uid=NAME", ""),
        ("mem=SIZE", ""),
        ("mem-per-cpu=SIZE", ""),
        ("nice[=N]", ""),
    ],
    ignored: "mail-type=",
    refused: "k|no-kill bb=",
};

fn parse(line: &str, operands: Operands) -> Result<Given> {
    Syntax::new("", &[&OPTIONS]).parse(line.split(' ').map(OsString::from), operands)
}

#[test]
fn options_end_where_the_command_says() {
    let given = parse("--nice 5 --mem 1", Operands::EndOptions).unwrap();
    assert!(given.has("nice") && !given.has("mem"));
    assert_eq!(given.operands, ["5", "--mem", "1"]);
    let given = parse("5 --mem 1 - -- -n", Operands::Anywhere).unwrap();
    assert_eq!(
        (given.text("mem").unwrap(), given.operands),
        ("1".into(), ["5", "-", "-n"].map(Into::into).into())
    );
}

#[test]
fn mistakes_name_the_option() {
    for (line, cause) in [
        ("--me=1", "ambiguous; possibilities: --mem --mem-per-cpu"),
        ("--no", "ambiguous"),
        ("-nk", "--no-kill is not supported"),
        ("--bb x", "--bb is not supported"),
        ("--user", "requires an argument"),
        ("--noheader=1", "doesn't allow"),
        ("-z", "invalid option -- 'z'"),
        ("--=1", "unrecognized"),
    ] {
        let error = parse(line, Operands::Anywhere).unwrap_err().to_string();
        assert!(error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn keywords_may_be_cut_short() {
    let read = |word| keyword(word, &["hostlist", "hostnames", "job", "jobs"]).ok();
    assert_eq!(["HostN", "host", "j", "x"].map(read), [Some("hostnames"), None, Some("job"), None]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

    #[test]
    fn every_spelling_gives_the_same_value(value in "[-=a-z%,]{1,8}", form in 0usize..7) {
        let start = ["-n -u ", "-n -u", "-nu", "-nu ", "--noh --user=", "--noheader --use ", "-n --ui="][form];
        let given = parse(&format!("-u first {start}{value} last"), Operands::Anywhere).unwrap();
        prop_assert!(given.has("noheader"));
        prop_assert_eq!(given.text("user"), Some(value));
        prop_assert_eq!(given.operands, ["last"]);
    }
}
