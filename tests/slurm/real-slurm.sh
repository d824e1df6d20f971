#!/usr/bin/env bash
# Runs a real Slurm of one node, n1, and one partition, main, until it is sent SIGTERM.
#
# Usage: real-slurm.sh FOLDER CPUS
# All its state is in FOLDER, and its commands need SLURM_CONF=FOLDER/slurm.conf. It needs root.
set -euo pipefail
folder=$1 cpus=$2
PATH=/usr/sbin:/usr/bin:/sbin:/bin

if [[ $(ip -oneline link show up | grep --count --invert-match LOOPBACK) != 0 ]]; then
    echo "Slurm listens on every interface: run this in a network namespace that has only loopback" >&2
    exit 1
fi
# With 127.0.0.1 alone, the C library takes the machine for one without IPv4, and resolves nothing.
ip address replace 127.0.0.2/8 dev lo

# The path of a socket must be short.
sockets=$(mktemp --directory --tmpdir=/tmp munge-XXXXXX)
mkdir -p "$folder"/{state,spool}
(umask 077 && head --bytes 128 /dev/urandom > "$folder/munge.key")
cat > "$folder/slurm.conf.new" << END
ClusterName=peer
SlurmctldHost=$(hostname --short)(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$sockets/socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
MaxJobCount=1000000
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=$cpus RealMemory=4096
PartitionName=main Nodes=n1
END
mv "$folder/slurm.conf.new" "$folder/slurm.conf"
export SLURM_CONF=$folder/slurm.conf

daemons=()
trap 'kill -KILL "${daemons[@]}"; rm -r "$sockets"' EXIT
munged --foreground --force --socket "$sockets/socket" --key-file "$folder/munge.key" \
    --pid-file "$folder/munged.pid" --seed-file "$folder/munged.seed" &
daemons+=($!)
for _ in {1..600}; do
    [[ -S $sockets/socket ]] && break
    sleep 0.1
done
slurmctld -D &
daemons+=($!)
slurmd -D -N n1 &
daemons+=($!)
for _ in {1..600}; do
    if [[ $(sinfo --noheader --format %t 2> /dev/null) == idle ]]; then
        echo "Slurm is ready"
        wait -n
        break
    fi
    sleep 0.1
done
exit 1
