#!/usr/bin/env bash
# Lends the nodes of a Slurm job to a Muster cluster, for as long as that has work for them.
#
#   muster invite agent > invite.txt
#   sbatch --nodes 4 --cpus-per-task 16 --mem 60G --time 8:00:00 agents.sbatch invite.txt [AGENT FLAGS...]
#
# `muster` must be on PATH, and the nodes must reach the cluster's servers. An agent leaves after
# IDLE_EXIT (5m) without work, and takes no task that would outlast the Slurm job.
#SBATCH --job-name=muster-agents
#SBATCH --ntasks-per-node=1
#SBATCH --time=1:00:00
set -euo pipefail

# Reads [[DAYS-]HOURS:]MINUTES:SECONDS.
seconds_in() {
    local days=0 clock=$1 part seconds=0
    [[ $clock == *-* ]] && days=${clock%-*} clock=${clock#*-}
    for part in ${clock//:/ }; do
        seconds=$((seconds * 60 + 10#$part))
    done
    echo $((10#$days * 86400 + seconds))
}

# What runs on each node. An agent would otherwise offer the whole machine, and not the job's share.
agent() {
    local flags=(--name "$SLURMD_NODENAME-$SLURM_JOB_ID" --cpus "$SLURM_CPUS_ON_NODE")
    local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
    ((megabytes == 0)) || flags+=(--memory "${megabytes}M")
    data=$(mktemp --directory)
    trap 'rm -rf "$data"' EXIT
    # Slurm signals the agent too. The folder must stay until it has left.
    trap : TERM
    muster agent --data "$data" --join - "${flags[@]}" "$@"
}

invite=${1:?give the file with the output of: muster invite agent}
flags=(--idle-exit "${IDLE_EXIT:-5m}")
left=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %L)
if [[ $left == *:* ]]; then
    # The margin is for the start of the agents, and for their leaving.
    flags+=(--lifetime "$(($(seconds_in "$left") - 30))s")
fi

export -f agent
# srun hands its input to every node, so the invite is in no command line. An agent that leaves
# early must not take the others with it.
srun --ntasks "$SLURM_JOB_NUM_NODES" --whole --wait 0 \
    --kill-on-bad-exit=0 bash -c 'agent "$@"' agent "${flags[@]}" "${@:2}" < "$invite"
