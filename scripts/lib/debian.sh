# shellcheck shell=bash
# Debian's packages, fetched by an apt with lists of its own, so that the machine's set-up is untouched.
# For scripts to source. They set $work to an empty folder first.
# shellcheck disable=SC2154

private_apt() {
    apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=/dev/null \
        -o Dir::State::lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work/cache" \
        -o Dir::Cache::pkgcache=pkgcache.bin -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none \
        -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false \
        -o APT::Architecture="${architecture:-amd64}" -o APT::Architectures="${architecture:-amd64}" "$@"
}

# The address of the machine's mirror of an archive: Debian, or Debian-Security.
mirror_of() {
    # shellcheck disable=SC2016 # apt expands it.
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p | grep . && return
    echo "apt knows no mirror of $1: run this on Debian, after apt-get update" >&2
    return 1
}

# prepare_apt TYPE:SUITE..., such as deb:bookworm-security or deb-src:trixie
prepare_apt() {
    local entry archive mirror
    mkdir -p "$work/lists/partial" "$work/cache"
    for entry in "$@"; do
        [[ $entry = *-security ]] && archive=Debian-Security || archive=Debian
        mirror=$(mirror_of $archive)
        echo "${entry%:*} [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror ${entry#*:} main"
    done >"$work/sources.list"
    private_apt update
}

# unpack_source PACKAGE SUITE...: into $work/PACKAGE with Debian's patches, from the first suite that serves it.
unpack_source() {
    local package=$1 suite
    shift
    for suite in "$@"; do
        mkdir -p "$work/$suite"
        if (cd "$work/$suite" && private_apt source --download-only --only-source "$package/$suite"); then
            dpkg-source -x "$work/$suite/$package"_*.dsc "$work/$package"
            return
        fi
    done
    echo "the mirror serves no source package of $package" >&2
    return 1
}
