# shellcheck shell=bash
# Runs a command on Debian's Linux 6.1, in an emulated machine that has no network device.

# add_module NAME: copies it into root/initramfs, after the modules that it needs.
add_module() {
    local modules=root/initramfs/modules file needed
    [[ -f $modules/$1.ko ]] && return
    file=$(find root/lib/modules -name "${1//[-_]/[-_]}.ko")
    for needed in $(tr '\0' '\n' <"$file" | sed -n 's/^depends=//p' | tr , ' '); do
        add_module "$needed"
    done
    cp "$file" "$modules/$1.ko"
    echo "$1" >>"$modules/order"
}

unpack_kernel() {
    local module
    unpack busybox-static "$(apt-cache depends linux-image-amd64 | grep -oP 'Depends: \K.*')"
    mkdir -p root/initramfs/{busybox,modules}
    for module in virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4; do
        add_module "$module"
    done
    mv root/bin/busybox root/initramfs/busybox/
    mv root/boot/vmlinuz-* root/vmlinuz
    rm -r root/{bin,boot,lib,usr}
}

# in_machine KERNEL_FOLDER BUILD_FOLDER COMMAND...: the guest can write to the build folder alone.
in_machine() {
    local kernel=$1 work=$2/machine folder shares=() access
    rm -rf "$work"
    mkdir "$work"
    cp -a "$kernel/initramfs" "$work/files"
    install "${root:?}/tests/matrix/guest.sh" "$work/files/init"
    printf '%q ' "${@:3}" >"$work/files/job"
    for folder in /usr /etc "$root" "$SLEY_SERVERS" "$2"; do
        [[ -d $folder ]] || continue
        access=,readonly=on
        [[ $folder == "$2" ]] && access=
        echo "share${#shares[@]} $folder" >>"$work/files/shares"
        shares+=(-virtfs "local,path=${folder//,/,,},mount_tag=share${#shares[@]}$access")
        shares[-1]+=,security_model=none,multidevs=remap
    done
    (
        cd "$work" || exit
        (cd files && find . | busybox/busybox cpio -o -H newc 2>/dev/null) >initramfs
        PATH=$PATH:/usr/sbin mkfs.ext4 -q disk 8G >/dev/null
        qemu-system-x86_64 -nodefaults -nic none -display none -serial stdio -no-reboot \
            -accel tcg -cpu qemu64 -smp 2 -m 4G -kernel "$kernel/vmlinuz" -initrd initramfs \
            -append 'console=ttyS0 quiet panic=-1 mitigations=off clocksource=hpet no_timer_check' \
            -drive file=disk,format=raw,if=virtio,cache=unsafe "${shares[@]}" </dev/null
    )
    rm -r "$work"
}
