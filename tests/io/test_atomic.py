import os
import signal
import subprocess
import sys
import textwrap

import pytest

from rampsvm.io.atomic import replacing, replacing_all

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and signals")


@pytest.fixture
def paths(tmp_path):
    """Two earlier outputs and one that is new."""
    (tmp_path / "a.csv").write_text("old")
    (tmp_path / "c.html").write_text("old")
    return [tmp_path / name for name in ("a.csv", "b.tar.gz", "c.html")]


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with it ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def write_all(paths, then=lambda: None):
    with replacing_all(paths) as drafts:
        for draft, path in zip(drafts, paths, strict=True):
            assert draft.name.endswith(path.name)
            draft.write_text("new")
        then()


OLD = {"a.csv": "old", "c.html": "old"}
NEW = {"a.csv": "new", "b.tar.gz": "new", "c.html": "new"}


def test_all_are_replaced_and_nothing_else_is_left(paths, tmp_path):
    write_all(paths)
    assert contents(tmp_path) == NEW


def test_ctrl_c_while_writing_changes_nothing(paths, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write_all(paths, lambda: signal.raise_signal(signal.SIGINT))
    assert contents(tmp_path) == OLD


def test_ctrl_c_between_the_renames_waits_for_the_last(paths, tmp_path, monkeypatch):
    rename = os.replace
    monkeypatch.setattr(os, "replace", lambda *a: (rename(*a), signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        write_all(paths)
    assert contents(tmp_path) == NEW


def test_a_failed_rename_undoes_the_others(paths, tmp_path, monkeypatch):
    def rename(draft, target, real=os.replace):
        if target == paths[2]:
            raise PermissionError("open in another program")
        real(draft, target)

    monkeypatch.setattr(os, "replace", rename)
    with pytest.raises(PermissionError):
        write_all(paths)
    assert contents(tmp_path) == OLD


def run_python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_kill_while_writing_leaves_the_earlier_files(paths):
    script = """
        import signal, sys
        from rampsvm.io.atomic import replacing_all
        with replacing_all(sys.argv[1:]) as drafts:
            drafts[0].write_text("new")
            signal.raise_signal(signal.SIGKILL)
    """
    assert run_python(script, *paths).returncode == -signal.SIGKILL
    assert [path.exists() and path.read_text() for path in paths] == ["old", False, "old"]


def test_running_out_of_room_in_save_leaves_the_earlier_model(paths, tmp_path):
    script = """
        import resource, sys, rampsvm
        model = rampsvm.SVC().fit([[0], [1]], [0, 1])
        save = rampsvm.save
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        save(model, sys.argv[1])
    """
    assert "File too large" in run_python(script, paths[0]).stderr
    assert contents(tmp_path) == OLD


def test_a_link_is_followed_and_permissions_are_kept(paths, tmp_path):
    paths[0].chmod(0o640)
    (link := tmp_path / "link").symlink_to(paths[0])
    with replacing(link) as draft:
        assert draft.stat().st_mode & 0o777 == 0o640
        draft.write_text("new")
    assert link.is_symlink()
    assert (paths[0].read_text(), paths[0].stat().st_mode & 0o777) == ("new", 0o640)


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with replacing(pipe) as draft:
        assert draft == pipe
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("name", "fault"), [("absent/x", FileNotFoundError), ("", IsADirectoryError)]
)
def test_a_bad_place_is_named_before_any_work(tmp_path, name, fault):
    with pytest.raises(fault) as caught, replacing(tmp_path / name):
        raise AssertionError
    assert caught.value.filename == str(tmp_path / name)
