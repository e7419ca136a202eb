# shellcheck shell=bash
# Unpacks Debian's packages, for any architecture, and leaves the system's own state alone.

# Where apt gets Debian 12 from, if it does.
debian_mirror() {
    # shellcheck disable=SC2016 # apt expands it.
    apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p
}

# in_debian FOLDER ARCHITECTURE COMMAND...: makes FOLDER, once, of what COMMAND puts into ./root.
# COMMAND runs in a scratch folder, where apt-get and apt-cache have lists of their own.
# They are those of Debian 12, or of the release that `release` names. The caller defines `skip`.
in_debian() (
    folder=$1 work=$1.part
    [[ -d $folder ]] && exit
    mirror=$(debian_mirror)
    [[ $mirror ]] || skip "apt has no source of Debian 12"
    say "unpacking Debian's packages into $folder"
    rm -rf "$work"
    mkdir -p "$work"/{lists/partial,cache,root,none}
    cd "$work" || exit
    echo "deb $mirror ${release:-bookworm} main" >sources.list
    cat >apt.conf <<END
Dir::State::Lists "$work/lists";
Dir::State::Status "/dev/null";
Dir::Cache "$work/cache";
Dir::Etc::SourceList "$work/sources.list";
Dir::Etc::SourceParts "$work/none";
APT::Architecture "$2";
APT::Architectures { "$2"; };
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Debug::NoLocking "true";
END
    export APT_CONFIG=$work/apt.conf
    apt-get -qq update
    "${@:3}"
    mv root "$folder"
    rm -rf "$work"
)

# unpack PACKAGE...
unpack() {
    local package
    apt-get -qq download "$@"
    for package in ./*.deb; do
        dpkg-deb --extract "$package" root
    done
}

# unpack_source PACKAGE: the upstream sources, into ./PACKAGE.
unpack_source() {
    if ! grep -q ^deb-src sources.list; then
        sed -i 'p; s/^deb/deb-src/' sources.list
        apt-get -qq update
    fi
    apt-get -qq source --download-only "$1"
    mkdir "$1"
    tar --extract --strip-components=1 --directory "$1" --file "$1"_*.orig.tar.*[z2]
}
