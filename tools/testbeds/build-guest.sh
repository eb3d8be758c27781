# Runs in the chroot. Builds the kernel modules that Debian leaves out, and a boot image that
# mounts the chroot and runs the script named by JOB on the kernel's command line.
set -eu
kernel=$(ls /lib/modules)

cd "$(mktemp -d)"
apt-get download "linux-image-$kernel"
dpkg -x linux-image-*.deb image
cp -a image/usr/lib/modules /usr/lib/
cp "image/boot/vmlinuz-$kernel" /boot/vmlinuz

mkdir -p /modules
cd /modules
tar xf /usr/src/linux-source-*.tar.xz --transform 's,.*/,,' --wildcards '*/test-drivers/vimc/*'
make -s -C "/usr/src/linux-headers-$kernel" M=/modules CONFIG_VIDEO_VIMC=m modules
install -Dt "/lib/modules/$kernel/extra" vimc.ko
depmod "$kernel"

cd "$(mktemp -d)"
mkdir modules root
cp /usr/bin/busybox .
modprobe -S "$kernel" -a --show-depends 9pnet_virtio 9p |
    awk '/^insmod/ && !seen[$2]++ { print 10 + count++, $2 }' |
    while read -r order module; do xz -dc "$module" >"modules/$order.ko"; done
cat >init <<'INIT'
#!/busybox sh
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose,ro root /root
/busybox mount -t proc proc /root/proc
/busybox mount -t sysfs sysfs /root/sys
/busybox mount -t devtmpfs devtmpfs /root/dev
/busybox mount -t tmpfs tmpfs /root/tmp
PATH=/usr/sbin:/usr/bin /busybox chroot /root /bin/sh -e "$JOB"
echo "GUEST_EXIT=$?"
/busybox poweroff -f
INIT
chmod +x init
find . | cpio -o -H newc >/boot/initrd
# The guest cannot write bytecode, and compiling under emulation is slow.
python3 -m compileall -q /opt/x86_64 >/dev/null || true
