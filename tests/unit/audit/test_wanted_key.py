"""What `audit --key` takes. A wrong fingerprint would match nothing, and so pass the audit."""

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from typer.testing import CliRunner

from capz_bastion.audit.wanted_key import fingerprint_of
from capz_bastion.cli.commands import build_app
from capz_bastion.model.keys import PublicKey, encode_host_key
from tests.support.keys import KEY, OTHER_KEY
from tests.support.plan import public_line

PRIVATE = encode_host_key(bytes(32))
WEAK = public_line(rsa.generate_private_key(65537, 1024))


@pytest.mark.parametrize(
    "key", [KEY, WEAK, public_line(ec.generate_private_key(ec.SECP256R1()))], ids=range(3)
)
def test_a_file_a_line_and_a_fingerprint_name_the_same_key(tmp_path, monkeypatch, key):
    wanted = PublicKey(*key.split()[:2]).fingerprint
    monkeypatch.chdir(tmp_path)
    (tmp_path / "id_ed25519.pub").write_text(f"# {OTHER_KEY}\n{key} ann@laptop\r\n")
    (tmp_path / "windows.pub").write_text(key, "utf-16")
    forms = ["id_ed25519.pub", "windows.pub", key, f'from="10.0.0.1" {key} ann']
    forms += [wanted, wanted.removeprefix("SHA256:"), f"256 {wanted} ann (ED25519)"]
    assert {fingerprint_of(form) for form in forms} == {wanted}


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (PRIVATE, "this is a private key"),
        ("".join(PRIVATE.splitlines()[1:-1]), "give a .pub file"),
        (" ".join(KEY.split()[:2])[:-8], "cut off"),
        (f"{KEY}\n{OTHER_KEY}", "2 keys"),
        (KEY.replace("ssh-ed25519", "ssh-ed25519-cert-v01@openssh.com"), "a certificate"),
    ],
    ids=range(5),
)
def test_anything_else_is_refused_and_never_echoed(tmp_path, text, said, in_file):
    (file := tmp_path / "key").write_text(text)
    words = ["audit", f"--key={file if in_file else text}", f"--kubeconfig={tmp_path}/none"]
    result = CliRunner().invoke(build_app("audit"), words)
    assert (result.exit_code, said in result.output) == (2, True)
    assert "AAAA" not in result.output
