import pytest

from router.wire.certificates import issue
from router.wire.network import Origin, Proxy, basic, bundle, exempts, find_origin


@pytest.mark.parametrize(
    ("no_proxy", "url", "exempt"),
    [
        ("*", "https://a.test", True),
        ("a.test", "https://a.test", True),
        (" b.test , .A.Test", "https://api.a.test", True),
        ("b.test *.a.test", "https://api.a.test", True),
        ("a.test:8443", "https://a.test:8443", True),
        ("10.0.0.0/8", "http://10.1.2.3", True),
        ("[::1]", "http://[::1]:80", True),
        ("127.0.0.1:81", "http://127.0.0.1:81", True),
        ("a.test:8443", "https://a.test", False),
        ("a.test", "https://nota.test", False),
        ("10.0.0.0/8", "http://11.1.2.3", False),
        (",", "https://a.test", False),
    ],
)
def test_no_proxy_takes_every_common_form(no_proxy, url, exempt):
    assert exempts(no_proxy, Origin.of(url)) is exempt


def test_a_proxy_may_lack_a_scheme_and_hold_an_escaped_password():
    proxy = Proxy.of(" me:p%40ss@Proxy.test:3128 ")
    assert proxy == Proxy(Origin("proxy.test", 3128, tls=False), basic("me", "p@ss"))


@pytest.mark.parametrize("url", ["socks5://me:secret@p.test", "http://me:secret@p.test:x"])
def test_the_refusal_of_a_proxy_does_not_repeat_its_password(url):
    with pytest.raises(ValueError, match="not an http") as refusal:
        Proxy.of(url)
    assert "secret" not in str(refusal.value)


def test_a_host_is_watched_by_name_and_port_alone():
    watched = [Origin("*.a.test"), Origin("127.0.0.1", 81, tls=False)]
    assert find_origin(Origin("eu.a.test"), watched) == Origin("eu.a.test")
    assert find_origin(Origin("127.0.0.1", 81), watched) == watched[1]
    assert not any(
        find_origin(it, watched) for it in (Origin("127.0.0.1", 82), Origin("x.eu.a.test"))
    )


def test_a_bundle_holds_each_certificate_once_however_its_files_were_saved(tmp_path):
    one, two = (issue([Origin("a.test")]).root_pem for _ in range(2))
    (tmp_path / "a").write_text(one)
    (tmp_path / "b").write_text(f"# Société\n{one}{two}".rstrip(), "utf-8-sig", newline="\r\n")
    assert bundle(tmp_path / "a", tmp_path / "missing", tmp_path / "b") == one + two
