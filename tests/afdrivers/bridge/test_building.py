"""What the build refuses, and what it notices. test_attach.py builds and loads it."""

import pytest

from afcore.errors import AfcoreError
from afdrivers.bridge import bridge_status, build_bridge, installation
from afdrivers.bridge.source_package import as_source_list


def test_both_formats_of_apts_lists_ask_for_sources():
    listed = b"deb [arch=arm64] file:/deb stable main\n#deb-src file:/deb stable main\n"
    assert as_source_list(listed) == b"deb-src" + listed[3:]
    stanza = b"Types: deb\nURIs: file:/deb\nSuites: stable\n"
    assert as_source_list(stanza) == stanza.replace(b"Types: deb", b"Types: deb-src")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("bridge/built-for.json", None, "not built"),
        ("bridge/built-for.json", b"\xff", "not built"),
        ("bridge/afcore-loader.so", None, "missing"),
        ("ipa/ipa_rpi_pisp.so", b"new", "libcamera has changed"),
    ],
)
def test_a_bridge_that_does_not_fit_is_noticed(own_libcamera, name, content, problem):
    assert bridge_status().ready
    path = own_libcamera / name
    path.write_bytes(content) if content else path.unlink()
    with pytest.raises(AfcoreError, match=f"{problem}.*afcore bridge build"):
        bridge_status().require()


@pytest.mark.slow
def test_a_new_plugin_source_is_noticed(libcamera, monkeypatch, tmp_path):
    monkeypatch.setattr(installation, "NATIVE", tmp_path)
    assert "afcore has changed" in bridge_status().problem


@pytest.mark.slow
def test_a_failed_build_says_why_and_leaves_the_old_one(own_libcamera, monkeypatch):
    source, before = own_libcamera / "source", sorted((own_libcamera / "bridge").iterdir())
    with pytest.raises(AfcoreError, match="not libcamera's source"):
        build_bridge(own_libcamera)
    (source / "src/ipa/rpi/controller/af_algorithm.h").write_text('#include "another.h"')
    with pytest.raises(AfcoreError, match=r"(?s)does not compile.*another\.h"):
        build_bridge(source)
    assert bridge_status().ready
    (own_libcamera / "ipa/ipa_rpi_vc4.so").write_bytes(b"\0libcamera.so.0.5\0")
    with pytest.raises(AfcoreError, match=r"is libcamera 0\.8, but .* is 0\.5"):
        build_bridge(source)
    with pytest.raises(AfcoreError, match=r"no Debian package.*--source"):
        build_bridge()
    monkeypatch.setenv("CXX", "absent-compiler")
    with pytest.raises(AfcoreError, match="apt install g"):
        build_bridge(source)
    assert sorted((own_libcamera / "bridge").iterdir()) == before
