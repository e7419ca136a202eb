#!/busybox/busybox sh
# shellcheck shell=dash
# The first process of the virtual machine: mounts what the host shares, runs /job and powers off.
[ $$ = 1 ] || exit 1
export PATH=/busybox
/busybox/busybox --install -s /busybox
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
while read -r module; do
    insmod "/modules/$module.ko"
done </modules/order
ip link set lo up
ulimit -Hn 524288 # As systemd would.

# A real file system, since tmpfs never makes a read wait.
mount -t ext4 /dev/vda /tmp
chmod 1777 /tmp
while read -r tag folder; do
    mkdir -p "$folder"
    mount -t 9p -o trans=virtio,version=9p2000.L,cache=loose,msize=512000 "$tag" "$folder"
done </shares
ln -s usr/bin usr/sbin usr/lib usr/lib64 /

echo "== Linux $(uname -r)"
PATH=/usr/bin:/usr/sbin /bin/bash /job </dev/null 2>&1 | cat
sync
poweroff -f
