"""Finding, trusting, importing and fingerprinting the user's files."""

import sys
from pathlib import Path

import pytest

from dqnctl import InputError
from dqnctl.core import user_code
from dqnctl.distributed.code_bundle import CodeBundle


@pytest.fixture(autouse=True)
def new_user(monkeypatch):
    monkeypatch.setattr(user_code, "_trusted_here", set())
    monkeypatch.setattr(user_code, "copies", {})
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def named(reference):
    reference = str(Path.cwd() / reference) if ".py:" in reference else reference
    user_code.trust([reference], remember=False)
    return reference


def call(reference):
    return user_code.import_function(named(reference))()


EAGER = "import settings\ndef pay(): return settings.PAY"
LAZY = "def pay():\n    from settings import PAY\n    return PAY"
INDIRECT = "from helpers_of_env.rules import pay"


@pytest.mark.parametrize("text", [EAGER, LAZY, INDIRECT])
def test_each_file_gets_the_modules_beside_it_as_they_are_now(text):
    for folder, pay in [("v1", 1), ("v2", 2)]:
        files = {"env.py": text, "settings.py": f"PAY = {pay}", "helpers_of_env/rules.py": EAGER}
        write({f"{folder}/{name}": content for name, content in files.items()})
    assert [call(f"{folder}/env.py:pay") for folder in ("v1", "v2", "v1")] == [1, 2, 1]
    write({"v1/settings.py": "PAY = 3"})
    assert call("v1/env.py:pay") == 3


def test_unchanged_code_is_imported_once():
    write({"env.py": EAGER, "settings.py": "PAY = 1"})
    assert user_code.import_place(named("env.py:pay")) is user_code.import_place(named("env.py:pay"))


def test_fingerprints_cover_what_is_imported_in_any_way_and_nothing_else():
    text = "import random, numpy, first\nENTRY = 'third:Env'\ndef late():\n    import importlib\n"
    write({"p/env.py": text + "    importlib.import_module('fourth')", "p/first.py": "def f():\n    import second"})
    write({f"p/{name}.py": "" for name in ("second", "third", "fourth", "unrelated", "random", "numpy")})
    before = user_code.fingerprints([named("p/env.py:late")])
    assert {Path(path).stem for path in before} == {"env", "first", "second", "third", "fourth"}
    write({"p/second.py": "# edited"})
    after = user_code.fingerprints([named("p/env.py:late")])
    assert [Path(path).stem for path in after if after[path] != before[path]] == ["second"]


SHOP = {
    "shop/__init__.py": "",
    "shop/prices.py": "PAY = 7",
    "shop/unused.py": "",
    "shop/envs/__init__.py": "from .till import pay",
    "shop/envs/till.py": "from ..prices import PAY\ndef pay(): return PAY",
}


@pytest.mark.parametrize("name", ["shop.envs.till", "shop.envs", "shop/envs/till.py", "shop/envs/__init__.py"])
def test_a_package_with_relative_imports_is_found_and_travels(name, tmp_path, monkeypatch):
    write(SHOP)
    assert call(f"{name}:pay") == 7 and len(user_code.fingerprints([named(f"{name}:pay")])) == 4
    bundle = CodeBundle.of([reference := named(f"{name}:pay")])
    Path("shop").rename("gone")
    bundle.unpack(tmp_path / "node")
    assert user_code.import_function(reference)() == 7


def test_a_package_on_the_path_is_fingerprinted_whole_and_read_again(monkeypatch):
    write({f"src/{name.replace('shop', 'store')}": text for name, text in SHOP.items()})
    monkeypatch.syspath_prepend(Path("src").absolute())
    assert call("store.envs:pay") == 7 and len(user_code.fingerprints(["store.envs:pay"])) == 4
    write({"src/store/prices.py": "PAY = 8"})
    assert call("store.envs:pay") == 8


def test_a_function_is_trusted_by_its_full_name_in_workers_too(monkeypatch):
    write({"env.py": "def make(): return 1\ndef wipe(): return 2"})
    make = named("env.py:make")
    handed_over = user_code.trusted_here()
    monkeypatch.setattr(user_code, "_trusted_here", set())
    user_code.trust(handed_over, remember=False)
    assert user_code.import_function(make)() == 1
    with pytest.raises(InputError, match="--trust-code"):
        user_code.import_function(make.replace(":make", ":wipe"))


def test_trust_in_a_module_does_not_reach_its_namesake_in_another_folder(monkeypatch):
    write({"mine/stall.py": "def pay(): return 1", "theirs/stall.py": "raise SystemExit"})
    monkeypatch.chdir("mine")
    assert call("stall:pay") == 1
    monkeypatch.chdir("../theirs")
    with pytest.raises(InputError, match="--trust-code"):
        user_code.import_place("stall:pay")


def test_a_file_that_exits_as_it_is_imported_is_an_error():
    write({"env.py": "import sys\nsys.exit()"})
    with pytest.raises(InputError, match="exits as it is imported"):
        call("env.py:pay")
