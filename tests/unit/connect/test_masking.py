"""The secrets that nodes log are masked, and what explains a failure is not."""

import base64
import json

import pytest

from capz_bastion.connect.masking import MASK, mask
from capz_bastion.model.keys import encode_host_key

SECRET = "0123456789abcdef"
HEX = SECRET * 4


@pytest.mark.parametrize(
    "text",
    [
        f"kubeadm join 10.0.0.4:6443 --token abcdef.{SECRET} \\",
        f"[bootstrap-token] Using token: abcdef.{SECRET}",
        f'the bootstrap token "abcdef.{SECRET}" was not of the form',
        f"\x1b[0mabcdef.{SECRET}\x1b[0m",
        f"--control-plane --certificate-key {HEX}",
        f"[  9.1] [upload-certs] Using certificate key:\r\n[  9.2] cloud-init: {HEX}",
        f"certificateKey: {HEX}",
        f"token-secret: {SECRET}",
        f'{{"aadClientSecret": "with spaces {SECRET}", "location": "eastus"}}',
        f'msg="config {{\\"password\\":\\"{SECRET}\\"}}"',
        f"AZURE_CLIENT_SECRET={SECRET}",
        f"Authorization: Bearer {SECRET}",
        f"eyJhbGciOiJSUzI1NiJ9.{SECRET}.c2ln",
        f"K10{'a' * 64}::server:{SECRET}",
        f"H4sIAAAAAAAC{SECRET}",
        f"GET https://a.blob.example/c?sv=2020&sig={SECRET}%3D",
        f"client-key-data: LS0tLS1CRUdJTiBSU0E{SECRET}",
        f"EnvVar{{Name:ANY,Value:a,b {SECRET},ValueFrom:nil,}}",
        f'{{"name":"DB_PASSWORD","value":"{SECRET}"}}',
        f'password = "{SECRET}"',
        f'\\"auth\\":\\"{SECRET}\\"',
        f'"password": "a\\"{SECRET}"',
        f"PASSWORD=ab,{SECRET}",
        f"sv=2020\\u0026sig={SECRET}",
        f"sv=2020&amp;sig={SECRET}",
        f"AWS_SECRET_ACCESS_KEY={SECRET}",
        f"Authorization: Basic {SECRET}",
        f"+ az login --service-principal -u me -p {SECRET}",
        f"--certificate-key \\\n    {HEX}",
        f"pulling https://user:{SECRET}@registry.example/v2/",
    ],
)
def test_a_secret_is_masked(text):
    assert (SECRET in mask(text), MASK in mask(text)) == (False, True)


def test_a_private_key_is_masked_whole_cut_or_encoded():
    key = encode_host_key(bytes(range(32)))
    lines = key.splitlines()
    for text in (key, key[:200], "\n".join(lines[2:]), base64.b64encode(key.encode()).decode()):
        assert not [line for line in text.splitlines() if len(line) > 60 and line in mask(text)]
    logged = "".join(f"[ 9.1] cloud-init[7]: {line}\n" for line in lines)
    for text in (logged, json.dumps(key), key.replace("\n", "\r\n"), key.replace("\n", " ")):
        assert not [line for line in lines[1:-1] if line in mask(text)]
    assert mask(f"before\n{key}after").startswith("before\n")
    assert mask(f"before\n{key}after").endswith("after")


@pytest.mark.parametrize(
    "text",
    [
        f"--discovery-token-ca-cert-hash sha256:{HEX}",
        f"StartContainer for {HEX} returned",
        "error execution phase preflight: couldn't validate the identity of the API Server",
        'could not find a JWS signature in the cluster-info ConfigMap for token ID "abcdef"',
        "failed to get token: context deadline exceeded",
        "Failed to get token: Unauthorized",
        'Unable to retrieve pull secret, secret="kube-system/registry"',
        "no -----BEGIN RSA PRIVATE KEY----- here\nerror execution phase: timed out.",
        "/var/lib/containerd/snapshots/overlayfs/Snapshots/12345678/fs/usr/local/share/things",
    ],
)
def test_what_explains_a_failure_stays(text):
    assert mask(text) == text
