//! Beside a real Slurm, in a network of its own.

use std::path::Path;

use super::*;

/// Its fields are dropped in order: Slurm before the network that it is in.
struct Beside {
    slurm: Process,
    site: Site,
    _network: Process,
}

impl Beside {
    /// Says that the test is skipped if this machine cannot run Slurm.
    fn start() -> Option<Self> {
        let mut sandbox = Sandbox::new();
        let programs = ["/usr/sbin/munged", "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/bin/sbatch"];
        let network =
            programs.iter().all(|it| Path::new(it).exists()).then(|| Network::only_loopback(&mut sandbox));
        let Some(network) = network.flatten() else {
            skip("root, and Debian's slurmctld, slurmd and slurm-client");
            return None;
        };
        let script = sandbox.launcher().program(source("tests/slurm/real-slurm.sh"));
        let slurm = script.arg(sandbox.folder("slurm")).arg("4").spawn();
        slurm.until_it_says("Slurm is ready");
        let launcher = sandbox.launcher();
        Some(Self { slurm, site: Site::on(Cluster::found(sandbox, launcher, "")), _network: network })
    }

    /// One of Slurm's own commands.
    fn theirs(&self, line: &str) -> Invocation {
        let (program, words) = line.split_once(' ').unwrap_or((line, ""));
        let configuration = self.site.sandbox.folder("slurm").join("slurm.conf");
        self.site.sandbox.tool(&format!("/usr/bin/{program}")).words(words).env("SLURM_CONF", configuration)
    }
}

impl Drop for Beside {
    fn drop(&mut self) {
        self.slurm.pid().signal(Signal::TERM);
        until("Slurm has stopped", || !self.slurm.is_running());
    }
}

#[test]
fn the_listings_are_those_of_slurm() {
    let Some(mut beside) = Beside::start() else { return };
    beside.site.cluster.add_node("n1", "--cpus 4 --memory 4G");
    let (site, gate) = (&beside.site, beside.site.gate());
    site.muster("queue set main").succeeds();
    let script = format!(
        "#!/bin/sh\n#SBATCH -p main -J 'a long name' --comment='a b' # -H\n\
         echo $SLURM_JOB_NAME $SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE $A\n{gate}"
    );
    for (side, options) in
        ["-n2 --mem=1G -t 90", "-d afterok:1", "-H -a 1-9%2 -t 1-2:3"].into_iter().enumerate()
    {
        let sbatch = |command: Invocation, file| {
            command
                .words(options)
                .words(&format!("--export=ALL,A=new -o {file}{side}"))
                .env("A", "old")
                .input(&*script)
                .succeeds()
        };
        assert_eq!(sbatch(site.slurm("sbatch"), "ours"), sbatch(beside.theirs("sbatch"), "theirs"));
    }
    assert_eq!(site.until_lines("ours0", 1), site.until_lines("theirs0", 1));
    site.job(1).until_running(1);

    for line in [
        "squeue -t PD",
        "squeue -l -j 2,3",
        "squeue --start -j 2",
        "squeue -j 1 -o %.18i%.9P%.8j%8u%t,%T,%D,%C,%m,%l,%k,%r,%R,%N,%b,%a,%K",
        "squeue -O jobid,name:5,state:.12,timelimit:|,numcpus -j 1",
        "squeue -r -j 3_4 -o %i,%F,%K",
        "sinfo -p main",
        "sinfo -p main -l",
        "sinfo -p main -N",
        "sinfo -p main -s",
        "sinfo -p main -o %P|%C|%c|%m|%G|%T|%F|%z",
        "sinfo -R",
        "scontrol show hostnames r[1-2]n[08-10],a",
        "scontrol show hostlist n1,n2,n3,n05,m9,m10",
    ] {
        // A long listing starts with the time of day.
        let rest =
            |text: String| Vec::from_iter(text.lines().skip(line.contains(" -l").into()).map(String::from));
        assert_eq!(rest(site.says(line)), rest(beside.theirs(line).succeeds()), "{line}");
    }
    gate.open();
    beside.theirs("scancel 1 2 3").succeeds();
}

#[test]
fn agents_that_slurm_starts_run_what_fits_their_lifetime_and_leave() {
    let Some(beside) = Beside::start() else { return };
    let site = &beside.site;
    site.write("invite.txt", site.invite("agent"));
    let too_long = site.submit("--time 1h", "true");
    let fitting = site.submit("--time 1m --count 3", "echo $MUSTER_NODE");
    let sbatch = beside.theirs("sbatch -p main -c 2 --mem 500M -t 10 -o log").env("IDLE_EXIT", "3s");
    sbatch.arg(source("examples/agents.sbatch")).words("invite.txt --label lent=yes").succeeds();

    assert_eq!(fitting.succeeds().attempts().iter().filter(|attempt| attempt.node == "n1-1").count(), 3);
    until("Slurm's job has ended", || beside.theirs("squeue -h").succeeds().is_empty());
    assert_eq!(beside.theirs("squeue -h -t all -o %T").succeeds(), "COMPLETED\n", "{:?}", site.lines("log"));
    assert!(site.nodes().is_empty() && too_long.attempts().is_empty());
}
