"""SSH keys for tests, the same on every run."""

from capz_bastion.model.keys import HostKey, encode_host_key


def public_key(number):
    return f"{HostKey.load(encode_host_key(bytes([number]) * 32)).public} user{number}"


KEY, OTHER_KEY = public_key(1), public_key(2)
