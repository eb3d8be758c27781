import socket

import pytest

WATCHING = ["/", "/api/status", "/api/picture.jpg", "/api/stream.mjpg", "/api/files", "/files/a"]


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "localhost.other.example:8000"},
        {"host": "other.example@localhost"},
        {"host": "192.0.2.1"},
        {"host": "[::1"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
    ],
    ids=str,
)
def test_other_pages_can_neither_watch_nor_drive(shared, headers):
    for path in WATCHING:
        assert shared.http.get(path, headers=headers).status_code == 403
    assert (
        shared.http.post("/api/settings", json={"position": 1}, headers=headers).status_code == 403
    )
    assert shared.session.status["mode"] == "continuous"


def test_its_own_page_a_tunnel_and_a_link_get_in(shared):
    assert (shared.listener.token, shared.listener.url) == (None, shared.url + "/")
    for headers in (
        {"origin": shared.url, "sec-fetch-site": "same-origin"},
        {"host": "LocalHost:9000", "origin": "http://localhost:9000"},
        {"host": "[::1]:9000"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"},
    ):
        response = shared.http.get("/", headers=headers)
        assert response.status_code == 200
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert response.headers["cross-origin-resource-policy"] == "same-origin"


def test_any_other_address_needs_the_token(serving, tmp_path, monkeypatch):
    create = socket.create_server  # the test itself stays on loopback
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create(("127.0.0.1", 0)))
    with serving(tmp_path, host="0.0.0.0") as live:
        http, token = live.http, live.listener.token
        assert len(token) >= 22 and live.listener.url.endswith(f"/?token={token}")
        for path in WATCHING:
            for query in ({}, {"token": ""}, {"token": token[:-1]}, {"token": "é"}):
                assert http.get(path, params=query).status_code == 401
        assert http.post("/api/capture").status_code == 401
        assert http.get("/static/%2e%2e/api/status").status_code == 404
        assert http.get("/", params={"token": token}).status_code == 200
        for headers, code in (
            ({"host": "192.0.2.1:8000"}, 200),
            ({"host": live.listener.url.split("/")[2]}, 200),
            ({"host": "other.example"}, 403),
            ({"origin": "http://other.example"}, 403),
        ):
            headers["authorization"] = f"Bearer {token}"
            assert http.get("/api/status", headers=headers).status_code == code


def test_downloads_stay_in_the_folder(live, tmp_path):
    folder, ours = live.session.folder.path, "afcore-20250101-120000-01"
    folder.mkdir()
    outside = tmp_path / "fused.jpg"
    for path in (outside, folder / "notes.jpg"):
        path.write_text("private")
    (folder / f"{ours}.jpg").symlink_to(outside)
    (folder / ours).symlink_to(tmp_path)
    for name in (
        "notes.jpg",
        f"{ours}.jpg",
        f"{ours}/fused.jpg",
        "%2e%2e/fused.jpg",
        "..%2ffused.jpg",
        str(outside),
        "%00",
        f"{ours}{'0' * 300}.jpg",
    ):
        assert live.http.get(f"/files/{name}").status_code == 404
    assert live.http.get("/api/files").json() == {"files": []}
    assert live.http.get("/static/%2e%2e/api.py").status_code == 404
