# shellcheck shell=bash
# Finds the packages that a job needs, and installs the missing ones on Debian and Ubuntu.

say() { echo "== $*" >&2; }

fail() {
    echo "error: $*" >&2
    exit 1
}

# What the libraries in ext/ and the examples depend on.
extension_packages=(
    pkg-config
    libc-ares-dev
    libcurl4-openssl-dev
    libnghttp2-dev
    libpq-dev
    libssl-dev
    zlib1g-dev
)

has_header() { "${CC:-cc}" -E -include "$1" -x c /dev/null &>/dev/null; }

# Looks for what a Debian package provides, so that one from another source counts too.
has_package() {
    case $1 in
    gcc) command -v "${CC:-cc}" ;;
    ninja-build) command -v ninja ;;
    binutils) command -v readelf ;;
    ca-certificates) compgen -G '/etc/ssl/certs/*.crt' ;;
    dpkg-dev) command -v dpkg-shlibdeps ;;
    e2fsprogs) PATH=$PATH:/usr/sbin command -v mkfs.ext4 ;;
    llvm) command -v llvm-ar ;;
    xz-utils) command -v xz ;;
    locales) test -e /usr/share/i18n/locales/tr_TR ;;
    musl-tools) command -v musl-gcc ;;
    qemu-system-x86) command -v qemu-system-x86_64 ;;
    python3-websockets) python3 -c 'import websockets' || /usr/bin/python3 -c 'import websockets' ;;
    nghttp2-client) command -v h2load ;;
    qemu-user) command -v qemu-aarch64 ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev) has_header stdio.h ;;
    libc6-dev-arm64-cross) CC=aarch64-linux-gnu-gcc has_header stdio.h ;;
    libclang-rt-dev) has_clang_runtime ;;
    libarchive-dev) pkg-config --exists libarchive ;;
    libc-ares-dev) pkg-config --exists libcares ;;
    libcurl4-openssl-dev) pkg-config --exists libcurl ;;
    libhiredis-dev) pkg-config --exists hiredis ;;
    libhttp-parser-dev) has_header http_parser.h ;;
    libmemcached-tools) command -v memccapable ;;
    libnghttp2-dev) pkg-config --exists libnghttp2 ;;
    libpq-dev) pkg-config --exists libpq ;;
    libssl-dev) pkg-config --exists openssl ;;
    libcmocka-dev) has_header cmocka.h ;;
    libevent-dev) has_header event2/event.h ;;
    libglib2.0-dev) pkg-config --exists glib-2.0 2>/dev/null ;;
    librust-tokio-dev) compgen -G '/usr/share/cargo/registry/tokio-1*' ;;
    libst-dev) has_header st.h ;;
    liburing-dev) has_header liburing.h ;;
    libuv1-dev) has_header uv.h ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    *) command -v "$1" ;;
    esac &>/dev/null
}

has_clang_runtime() {
    clang -fsanitize=thread -x c - -o /dev/null <<<'int main(void) { return 0; }' 2>/dev/null
}

# Fails if any of the packages is missing and cannot be installed.
install_missing() {
    local package missing=() as_root=()
    for package; do
        has_package "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        say "missing, by their Debian names: ${missing[*]}"
        return 1
    fi
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            say "missing, and there is no sudo; as root, run: apt-get install ${missing[*]}"
            return 1
        fi
        as_root=(sudo)
    fi
    say "installing${as_root[*]:+ with sudo}: ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is wanted.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

insist_on() {
    local package
    for package; do
        has_package "$package" || fail "install the packages named above, then run this again"
    done
}

need() { install_missing "$@" || insist_on "$@"; }

# install_conda_packages PREFIX PACKAGE...: from conda-forge, unless PREFIX has them.
install_conda_packages() {
    local package
    for package in "${@:2}"; do
        compgen -G "$1/conda-meta/${package/=/-}[.-]*" >/dev/null && continue
        command -v micromamba >/dev/null ||
            fail "${*:2} come from conda-forge: install micromamba, then run this again"
        say "installing into $1: ${*:2}"
        micromamba create -q -y -p "$1" -c conda-forge "${@:2}"
        return
    done
}

# Where the tools for Windows are installed. cmake/mingw-clang.cmake reads the same variable.
SLEY_WINDOWS_TOOLS=${SLEY_WINDOWS_TOOLS:-$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")/build/windows-tools}

# Debian 12's MinGW links with msvcrt, where sley and its callers need the UCRT.
need_mingw() { install_conda_packages "$SLEY_WINDOWS_TOOLS/mingw" g{cc,xx}_impl_win-64=15.2; }

# What any build of sley needs, and the packages given.
need_to_build() {
    local packages=(gcc libc6-dev cmake ninja-build "$@")
    install_missing "${packages[@]}" liburing-dev && return
    insist_on "${packages[@]}"
    say "going on without liburing, so with epoll as the only back end"
}

# What a build with nothing left out needs, and the packages given.
need_to_build_all() { need_to_build "${extension_packages[@]}" "$@"; }

# What the lint needs.
need_to_lint() {
    need gcc g++ libc6-dev liburing-dev libcmocka-dev python3 clang-format clang-tidy flake8 mypy shellcheck \
        libglib2.0-dev libhiredis-dev libuv1-dev "${extension_packages[@]}"
    need_mingw
}

# Tests spend most of their time waiting.
tests_at_once() { echo $((2 * $(nproc) + 1)); }

# What the tests need, and the packages given. Run it from the project's root.
need_to_test() {
    need_to_build_all g++ libcmocka-dev libglib2.0-dev libuv1-dev pkg-config \
        python3 openssl ca-certificates curl libmemcached-tools gdb valgrind locales "$@"
    need nghttp2-client python3-websockets
    scripts/unpack_servers.sh "${SLEY_SERVERS:-build/servers}"
}
