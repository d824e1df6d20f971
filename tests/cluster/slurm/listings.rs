//! `squeue`, `sacct`, `sinfo` and `sacctmgr`.

use super::*;

#[test]
fn squeue_folds_arrays_and_selects_and_sorts() {
    let site = Site::with_nodes(&["n1"], "--cpus 4");
    let gate = site.gate();
    site.wrap("-J done", "exit 3").ends(State::Failed);
    site.wrap("-J sweep -a 1-9%2 -A lab --comment why", &gate.to_string()).until_running(2);
    site.wrap("-H -t 90 -J \x1b[2J", "true");

    assert_eq!(
        site.says("squeue -h -o %i,%t,%R"),
        "2_[3-9%2],PD,(JobArrayTaskLimit)\n3,PD,(JobHeldUser)\n2_1,R,n1\n2_2,R,n1\n"
    );
    assert_eq!(site.says("squeue -h -t all -n done -o %i,%T,%R"), "1,FAILED,(NonZeroExitCode)\n");
    assert_eq!(site.says("squeue -hr -j 2_[2-4] -S -i -o %i"), "2_4\n2_3\n2_2\n");
    assert_eq!(
        site.says("squeue --me -A lab -w n[1-2] -O JobID:.11,comment:"),
        "      JOBIDCOMMENT\n 2000000001why\n 2000000002why\n"
    );
    assert_eq!(site.slurm("squeue -h -j3").env("SQUEUE_FORMAT", "%j %l").succeeds(), "\\u{1b}[2J 1:30:00\n");
    assert_eq!(site.says("squeue -h -j 1"), "");
    site.says("scontrol update JobId=2 ArrayTaskThrottle=3");
    site.job(2).until_running(3);
    site.slurm("squeue -j 99").fails(1, "Invalid job id specified");
    site.slurm("squeue -t asleep").fails(1, "Invalid job state");
    site.slurm("squeue -u nobody-at-all").fails(1, "Invalid user");
}

#[test]
fn a_listing_of_more_than_a_page_has_each_task_once() {
    let site = Site::with_nodes(&["n1"], "--cpus 4");
    let groups: String =
        (0..10_050).map(|number| format!("[groups.g{number}]\ncommand = 'true'\n")).collect();
    site.submit_file(&format!("hold = true\nname = 'wide'\n{groups}"));
    site.wrap("-H -a 0-99999999", "true");
    let listed = site.says("squeue -h -o %i,%j");
    assert_eq!(listed.lines().collect::<std::collections::BTreeSet<_>>().len(), 10_051);
    assert!(listed.starts_with("1,wide/g0\n") && listed.ends_with("1,wide/g10049\n2_[0-99999999],wrap\n"));
    site.slurm("squeue -r").fails(1, "tasks at most");
}

#[test]
fn sacct_reports_jobs_and_their_scripts() {
    let site = Site::with_nodes(&["n1"], "--cpus 4");
    site.wrap("-J a-long-job-name --mem=1G -c2", "exit 3").ends(State::Failed);
    site.wrap("-H -a 1-3", "true");
    site.says("scancel 2");
    let usual = "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode \n\
                 ------------ ---------- ---------- ---------- ---------- ---------- -------- \n\
                 1            a-long-jo+    default                     2     FAILED      3:0 \n\
                 1.batch           batch                                2     FAILED      3:0 \n\
                 2_[1-3]            wrap    default                     1  CANCELLED      0:0 \n";
    assert_eq!(site.says("sacct -S now-1hour"), usual);
    assert_eq!(
        site.says("sacct -Xp -j 1 -o jobidraw,ReqM,node --units=M"),
        "JobIDRaw|ReqMem|NodeList|\n1|1024M|n1|\n"
    );
    assert_eq!(site.says("sacct -n -j 1.batch -o nodelist%-4,state%3"), "n1   FA+ \n");
    assert_eq!(site.says("sacct -nXP -S 2020-01-01 -E now -s CA --array -o jobid"), "2_1\n2_2\n2_3\n");
    assert_eq!(
        site.says("sacct -nXP -j 2 -o JobIdRaw,State"),
        "2_1|CANCELLED\n2_2|CANCELLED\n2_3|CANCELLED\n"
    );
    assert_eq!(site.says("sacct -nP -j 1,1.batch -o jobid"), "1\n1.batch\n");
    for options in ["-j 1.0", "-j 99", "-S now+1hour", "-S 2020-01-01 -E 2020-01-02", "--name other"] {
        assert_eq!(site.slurm("sacct -n").words(options).succeeds(), "", "{options}");
    }
    site.slurm("sacct -o Bogus").fails(1, "Invalid field");
    site.slurm("sacct -nu root -o Account%256 | tail -1").exits(1);
}

#[test]
fn users_see_each_others_jobs_and_not_their_commands() {
    let site = Site::on(Cluster::shared("--cpus 1").0);
    site.typed_by("ada", "sbatch -H -J same --wrap secret").succeeds();
    site.typed_by("bob", "sbatch -H -J same --wrap true").succeeds();
    let bob = |line| site.typed_by("bob", line).env("USER", "robert");
    assert_eq!(bob("squeue -h -o %u,%o").succeeds(), "ada,(null)\nbob,true\n");
    assert_contains(&bob("scontrol show job 1").succeeds(), "WorkDir=(null)\n   StdErr=(null)");
    assert_eq!(
        ["squeue -h -o %i -u robert", "sacct -nP -o jobid"].map(|line| bob(line).succeeds()),
        ["2\n"; 2]
    );
    assert_eq!(bob("sacct -anP -o jobid").succeeds(), "1\n2\n");
    bob("scancel 1").fails(1, "job id 1");
    bob("scancel -n same").succeeds();
    assert_eq!(site.says("squeue -h -o %i"), "1\n");
    assert_eq!(site.says("sacctmgr -nP show user ada format=user,admin"), "ada|None\n");
    assert_eq!(site.says("sacctmgr -n -s list user ada format=account%256"), "");
    assert_eq!(bob("sshare -U --format Account%256 --noheader").succeeds(), "");
    assert_eq!(bob("sshare -P").succeeds(), "Account|User|NormUsage\n|bob|0.000000\n");
    site.slurm("sacctmgr add user eve").fails(1, "add is not supported");
}

#[test]
fn sinfo_groups_nodes_by_what_it_shows() {
    let site = Site::with_nodes(&["n1", "n2", "n3", "n10"], "--cpus 2 --memory 1G --resource licence=2");
    let gate = site.gate();
    site.muster("queue set short --max-time 1h").succeeds();
    site.wrap("-w n2 --gres licence", &gate.to_string()).until_running(1);
    site.says("scontrol update nodename=n[3,10] state=drain reason=repair");
    let usual = "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\n\
                 short        up    1:00:00      1   idle n1\n\
                 short        up    1:00:00      1    mix n2\n\
                 short        up    1:00:00      2  drain n[3,10]\n";
    assert_eq!(site.says("sinfo -p short"), usual);
    assert_eq!(site.says("sinfo -o %P"), "PARTITION\ndefault*\nshort\n");
    assert_eq!(site.says("sinfo -h -o %C,%F,%N"), "1/3/4/8,1/1/2/4,n[1-3,10]\n");
    assert_eq!(
        site.says("sinfo -hN -t mixed -p short -O nodelist:3,gresused:10,memory:"),
        "n2 licence:1 1024\n"
    );
    assert_contains(&site.says("sinfo -R"), "draining             Unknown   Unknown             n[3,10]");
    assert_eq!(site.says("sinfo -N -l").lines().count(), 10);
    assert_contains(&site.says("scontrol -o show node n3"), "State=IDLE+DRAIN Partitions=default,short");
    assert_contains(&site.says("scontrol show part short"), "TotalCPUs=8 TotalNodes=4");
    site.says("scontrol update NodeName=n3 State=RESUME");
    assert_eq!(site.says("sinfo -h -t idle -o %N"), "n[1,3]\n");
}
