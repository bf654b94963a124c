"""What `cmake --install` makes of the build at hand. scripts/check-packages starts from nothing."""

import re
import shutil
import sys

import pytest

from launching import EXAMPLE, bits, run
from program import PROGRAM, ROOT

BUILD = PROGRAM.parent


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It has been moved. With its Python component, it is also the package that a wheel holds."""
    folder = tmp_path_factory.mktemp("installed")
    for options in ([], ["--component", "python"]):
        run("cmake", "--install", BUILD, "--prefix", folder / "first", *options)
    return (folder / "first").rename(folder / "lockstep")


def commands_of(heading):
    """The first shell block under a heading of docs/install.md."""
    page = (ROOT / "docs" / "install.md").read_text()
    return re.search(rf"# {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]


@pytest.mark.parametrize("heading", ["find_package", "pkg-config"])
def test_the_manuals_c_program_gets_the_jobs_bits(prefix, tmp_path, bits_of_the_job, heading):
    project = shutil.copytree(prefix / "share/doc/lockstep/examples/three_ways", tmp_path / "own")
    run("sh", "-ec", commands_of(heading), env={"PREFIX": prefix}, cwd=project)
    run(project / "train", tmp_path, ranks=2)
    assert bits(tmp_path) == bits_of_the_job


def test_the_package_and_its_program_get_the_jobs_bits(prefix, tmp_path, bits_of_the_job):
    for name, arguments in {
        "script": [EXAMPLE / "train.py"],
        "program": ["-m", "lockstep", "train", EXAMPLE / "job.yaml", "--out"],
    }.items():
        options = {"env": {"PYTHONPATH": prefix.parent}, "cwd": tmp_path}
        run(sys.executable, *arguments, name, ranks=2, **options)
        assert bits(tmp_path / name) == bits_of_the_job


def test_the_library_exports_the_headers_names_and_no_others(prefix):
    library = prefix / "lib" / "liblockstep.so"
    headers = "".join(path.read_text() for path in prefix.glob("include/lockstep/*.h"))
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).stdout.split()
    assert set(symbols) == set(re.findall(r"^LK_API [^(]*\b(lk_\w+)\(", headers, re.MULTILINE))
    assert "soname: [liblockstep.so.0]" in run("readelf", "-d", library).stdout
    assert f"liblockstep.so.0 => {prefix}/" in run("ldd", prefix / "bin" / "lockstep").stdout


@pytest.mark.skipif(not (BUILD / "lockstep-cuda.so").exists(), reason="it was built without CUDA")
def test_the_program_takes_the_plug_in_of_its_installation(prefix):
    built = sorted(path.name for path in BUILD.glob("lockstep-*.so"))
    assert sorted(path.name for path in prefix.glob("lib/lockstep-*.so")) == built
    doubles = {"LD_LIBRARY_PATH": BUILD / "tests/gpu/doubles", "LK_DOUBLE_GPUS": "90"}
    result = run(prefix / "bin" / "lockstep", "devices", env=doubles | {"LD_DEBUG": "files"})
    assert f"calling init: {prefix}/lib/lockstep-cuda.so" in result.stderr


def test_the_man_page_has_every_command(prefix):
    refusal = run(PROGRAM, "nothing", status=2).stderr
    commands = re.search("choose from (.*)", refusal)[1].split(", ")
    page = run("groff", "-man", "-Tutf8", "-ww", "-P-cbou", prefix / "share/man/man1/lockstep.1")
    assert not page.stderr
    assert {"train", "predict"} <= set(commands)
    for command in commands:
        assert f"usage: lockstep {command}" in page.stdout.partition("COMMANDS\n")[2]


def test_the_deb_has_the_installation_and_names_what_it_needs(tmp_path):
    # Finding the libraries' packages takes seconds; scripts/check-packages does it.
    quick = "CPACK_DEBIAN_LOCKSTEP_PACKAGE_SHLIBDEPS=OFF"
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, "-D", quick)
    (package,) = tmp_path.glob("lockstep_*.deb")
    contents = run("dpkg-deb", "--contents", package).stdout
    for path in ("bin/lockstep", "lib/liblockstep.so.0", "include/lockstep/lockstep.h"):
        assert f" ./usr/{path}" in contents
    assert "lockstep-cuda.so" not in contents
    assert "openmpi-bin" in run("dpkg-deb", "--field", package, "Depends").stdout
    for plugin in BUILD.glob("lockstep-*.so"):
        (second,) = tmp_path.glob("lockstep-cuda_*.deb")
        assert f" ./usr/lib/{plugin.name}" in run("dpkg-deb", "--contents", second).stdout


def test_another_project_would_compile_it_optimised_and_without_tests(tmp_path):
    """It only configures, since compiling the library again takes minutes."""
    local = ["-DLOCKSTEP_URL=unused", f"-DFETCHCONTENT_SOURCE_DIR_LOCKSTEP={ROOT}"]
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, "-GNinja", "-DLOCKSTEP_CUDA=OFF", *local)
    commands = run("ninja", "-C", tmp_path, "-t", "commands").stdout.splitlines()
    flags = {line.split()[-1]: line.split() for line in commands if " -c " in line}
    assert "-O3" in flags[f"{ROOT}/graph/api.c"]
    assert not [source for source in flags if source.startswith(f"{ROOT}/tests/")]
    own = flags[f"{EXAMPLE}/train.c"]
    assert [flag for flag in own if flag[:2] in ("-I", "-O", "-W")] == [f"-I{ROOT}/include"]
