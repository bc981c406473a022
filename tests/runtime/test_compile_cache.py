"""Each run is a new process on a small package that holds a copy of the real `runtime`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rampsvm.runtime

SOURCES = {
    "__init__.py": "",
    "cli.py": "from numba.core import event\nWIDTH = 80\n",
    "constants.py": "FACTOR = 2\n",
    "settings.py": "OFFSET = 10\n",
    "lanes.py": """
from numba.extending import intrinsic

@intrinsic
def bonus(typing, x):
    return x(x), lambda context, builder, signature, values: context.get_constant(x, 100)
""",
    "plain.py": """
from rampsvm.callee import jitable

@jitable
def extra(x):
    return 1000
""",
    "callee.py": """
from numba.extending import register_jitable as jitable
from rampsvm import settings
from rampsvm.constants import FACTOR
from rampsvm.lanes import bonus
from rampsvm.runtime.jit import compiled

@compiled
def inner(x):
    return FACTOR * x + settings.OFFSET + bonus(x)
""",
    "caller.py": """
from rampsvm.callee import inner
from rampsvm.plain import extra
from rampsvm.runtime.jit import compiled

@compiled
def outer(x):
    return inner(x) + extra(x)

@compiled
def second(values):
    return values[1]
""",
}
REPORT = """
import json
from rampsvm.caller import outer
print(json.dumps([[outer(x) for x in {arguments}], not outer.stats.cache_misses]))
"""
COMPILED, LOADED = [[1112], False], [[1112], True]


class Install:
    def __init__(self, folder):
        self.package, self.cache = folder / "rampsvm", folder / "cache"

    def start(self, script, **environment):
        places = {"PYTHONPATH": str(self.package.parent), "NUMBA_CACHE_DIR": str(self.cache)}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", script],
            env=os.environ | places | {"NUMBA_BOUNDSCHECK": "0"} | environment,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, before="", arguments=(1,), **environment):
        return answer(self.start(before + REPORT.format(arguments=arguments), **environment))

    def edit(self, name, old, new):
        (self.package / name).write_text(SOURCES[name].replace(old, new))

    def files(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())


def answer(process):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return json.loads(printed)


@pytest.fixture
def install(tmp_path):
    install = Install(tmp_path)
    shutil.copytree(Path(rampsvm.runtime.__file__).parent, install.package / "runtime")
    for name, source in SOURCES.items():
        (install.package / name).write_text(source)
    return install


def test_code_is_loaded_again_whatever_else_is_edited_or_imported(install):
    assert install.run() == COMPILED
    install.edit("cli.py", "80", "100")
    assert install.run("import rampsvm.cli") == LOADED


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("callee.py", "+ bonus", "- bonus", 912),
        ("lanes.py", "100", "200", 1212),
        ("plain.py", "1000", "2000", 2112),
        ("constants.py", "2", "3", 1113),
        ("settings.py", "10", "20", 1122),
    ],
)
def test_an_edit_in_another_file_is_compiled_and_replaces_the_old_code(
    install, name, old, new, expected
):
    install.run()
    n_files = len(install.files())
    install.edit(name, old, new)
    assert install.run() == [[expected], False]
    assert len(install.files()) == n_files == 2


def test_an_upgrade_under_a_running_process_does_not_pass_old_code_for_new(install):
    upgrade = """
import pathlib, rampsvm.caller, rampsvm.lanes
path = pathlib.Path(rampsvm.lanes.__file__)
path.write_text(path.read_text().replace("100", "200"))
"""
    assert install.run(upgrade) == COMPILED
    assert install.run() == [[1212], False]


def test_bounds_are_checked_on_a_warm_cache(install):
    read_past_the_end = """
import numpy as np
from rampsvm.caller import second
try:
    print(second(np.arange(2)[:1]))
except IndexError:
    print(-1)
"""
    assert answer(install.start(read_past_the_end)) == 1
    assert answer(install.start(read_past_the_end, NUMBA_BOUNDSCHECK="1")) == -1


def with_a_flipped_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda contents: [b"" for _ in contents],
        lambda contents: [content[:-100] for content in contents],
        lambda contents: map(with_a_flipped_bit, contents),
        reversed,
    ],
    ids=["empty", "cut short", "flipped bit", "swapped"],
)
def test_damage_is_a_miss_that_heals(install, damage):
    install.run()
    files = install.files()
    for path, content in zip(files, damage([path.read_bytes() for path in files]), strict=True):
        path.write_bytes(content)
    assert [install.run(), install.run()] == [COMPILED, LOADED]


@pytest.mark.skipif(os.name != "posix", reason="needs rlimits")
def test_a_full_disk_leaves_nothing_behind(install):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    assert install.run(limit) == COMPILED
    assert install.files() == []


def test_a_folder_that_is_lost_after_import_is_a_miss(install):
    block = f"""
import shutil, rampsvm.caller
shutil.rmtree({str(install.cache)!r})
open({str(install.cache)!r}, "w").close()
"""
    assert install.run(block) == COMPILED


def test_first_runs_at_once_each_leave_their_own_signatures(install):
    orders = [(1, 0.5), (0.5, 1), (1,), (0.5,)]
    for process in [install.start(REPORT.format(arguments=order)) for order in orders]:
        answer(process)
    assert install.run(arguments=(1, 0.25)) == [[1112, 1110.5], True]
