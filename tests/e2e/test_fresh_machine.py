"""The README's two commands in a minimal Debian, where this machine's packages cannot hide a missing one."""

import os
import re
import shutil
import subprocess

import pytest

from harness.program import ROOT, flightrec, manifest, require_tool

# The mounts are private and end with the command, so removing the root cannot reach this machine's /dev.
ENTER = """root=$1 && shift && mount --bind "$root" "$root" && mount -t proc proc "$root/proc" &&
    mount --rbind /dev "$root/dev" && mount --bind -o ro /sys "$root/sys" && exec chroot "$root" "$@" """


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


def debian_sources():
    """Those that this machine's apt uses."""
    form = ["--format", "deb $(REPO_URI) $(RELEASE) main", "Identifier: Packages", "Origin: Debian", "Component: main"]
    sources = output_of(require_tool("apt-get"), "indextargets", *form).splitlines()
    return list(dict.fromkeys(sources)) or pytest.skip("apt knows no Debian mirror")


def make_root(root):
    if os.geteuid() != 0:
        pytest.skip("a chroot needs root")
    sources = debian_sources()
    fetching = output_of("apt-config", "dump", "--no-empty", "Acquire").splitlines()
    options = ["--variant=apt", "--dpkgopt=force-unsafe-io", *(f"--aptopt={line}" for line in fetching)]
    output_of("unshare", "--mount", require_tool("mmdebstrap"), *options, sources[0].split()[2], root, *sources)
    shutil.copy("/etc/hosts", root / "etc")
    shutil.copytree(ROOT, root / "flightrec", symlinks=True, ignore=shutil.ignore_patterns("build", ".git"))


def run_in(root, command):
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    # Unoptimised, which builds in a third of the time.
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "CMAKE_BUILD_TYPE": "None", **proxies}
    inside = ["sh", "-c", f"cd /flightrec && {command}"]
    return output_of("unshare", "--mount", "sh", "-c", ENTER, "sh", root, *inside, env=environment)


@pytest.mark.slow
@pytest.mark.build_independent
def test_the_readme_commands_work_in_a_minimal_debian(scratch):
    demo, test = re.findall(r"^(scripts/\w+) +#", (ROOT / "README.md").read_text(), re.MULTILINE)[:2]
    root = scratch / "root"
    make_root(root)
    assert not (root / "usr/bin/cc").exists()

    snapshot = root / re.search(r"^Snapshots: /(.*)", run_in(root, demo), re.MULTILINE)[1]
    flightrec("verify", snapshot)
    assert manifest(snapshot)["firings"][0]["reason"].endswith("got 503")

    assert "0 tests failed out of 3" in run_in(root, f"{test} -R '^(unit/base|e2e/encodings|e2e/settings)$'")


def test_the_manual_lists_the_packages_that_the_demo_installs():
    listed = re.search(r"apt-get install ((?:.*\\\n)*.*)", (ROOT / "docs/installing.md").read_text())[1]
    installed = output_of("bash", "-c", '. scripts/lib/packages.sh && echo "${build_packages[@]}"', cwd=ROOT)
    assert sorted(listed.replace("\\", "").split()) == sorted(installed.split())
