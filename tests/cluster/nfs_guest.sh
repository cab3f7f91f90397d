#!/bin/bash
# The first process of the guest that .ci/nfs boots. It serves /mnt/server over NFS 4.1 to three
# clients with default options, and runs four ranks, each of which finds its client at /mnt/nfs.
set -euo pipefail
[ $$ = 1 ] || { echo "nfs_guest.sh is for a guest of its own: run .ci/nfs" >&2; exit 2; }
work=$(dirname "$0")
debian=$work/debian
export PATH=$debian/usr/sbin:$debian/sbin:$debian/usr/bin:$debian/bin:/usr/sbin:/usr/bin:/sbin:/bin

power_off() {
    echo $? >"$work/outcome/status"
    sync
    echo o >/proc/sysrq-trigger
    sleep 60
}

prepare_system() {
    mount -t proc proc /proc
    mount -t hostfs -o "$work/outcome" outcome "$work/outcome"
    trap power_off EXIT
    mount -t sysfs sysfs /sys
    mkdir -p /dev/shm
    for directory in /dev/shm /mnt /run /var/lib; do mount -t tmpfs tmpfs $directory; done
    hostname localhost
    ip link set lo up

    mkdir -p /run/kernel/lib
    cp -r "$debian/usr/lib/uml/modules" /run/kernel/lib
    (exec -a depmod kmod --basedir /run/kernel)
    (exec -a modprobe kmod --dirname /run/kernel --all overlay veth nfsd nfsv4)
    mount -t overlay -o "lowerdir=$debian/etc:/etc" overlay /etc
}

start_server() {
    mkdir -p /mnt/server /var/lib/nfs/v4recovery
    touch /var/lib/nfs/etab
    mount -t tmpfs tmpfs /mnt/server
    mount -t nfsd nfsd /proc/fs/nfsd
    exportfs -i -o rw,fsid=root,no_root_squash,no_subtree_check 10.78.0.0/16:/mnt/server
    rpc.mountd --no-nfs-version 2 --no-nfs-version 3
    rpc.nfsd --no-nfs-version 3 --grace-time 10 --lease-time 10
}

# A mount from another network namespace and host name is another client, with its own cache.
start_client() {
    local name=client$1 server=10.78.$1.1 client=10.78.$1.2
    ip netns add "$name"
    ip link add "$name" up type veth peer name eth0 netns "$name"
    ip address add "$server/24" dev "$name"
    ip -n "$name" address add "$client/24" dev eth0
    ip -n "$name" link set eth0 up
    mkdir "/mnt/$name"
    nsenter --net="/run/netns/$name" unshare --uts sh -c "hostname $name &&
        mount --internal-only -t nfs4 -o vers=4.1,addr=$server,clientaddr=$client $server:/ /mnt/$name"
}

export LD_LIBRARY_PATH=$debian/usr/lib/$HOSTTYPE-linux-gnu:$debian/lib/$HOSTTYPE-linux-gnu
prepare_system
start_server
for number in 0 1 2; do start_client $number; done
unset LD_LIBRARY_PATH

mkdir /mnt/nfs /mnt/local
export HOME=/mnt/local TMPDIR=/mnt/local UCX_TLS=self,sm PYTHONDONTWRITEBYTECODE=1
# Ranks 1 and 2 share a client, as ranks on one node do.
on_client=(unshare --mount bash -ec 'mount --bind /mnt/client$(((PMI_RANK + 1) / 2)) /mnt/nfs; . "$0"')
"$(cat "$work/mpirun")" -n 4 "${on_client[@]}" "$work/rank.sh"
