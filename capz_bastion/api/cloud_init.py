"""What users add to a jump VM's cloud-init."""

from typing import Annotated

from pydantic import Field

from capz_bastion.api.base import Model, OneOf
from capz_bastion.api.values import (
    FILE_MODE,
    FILE_OWNER,
    FILE_PATH,
    PACKAGE,
    SECRET_KEY,
    ObjectName,
)

# Azure's limit on custom data.
MOST_BYTES = 65535
# What decides who may log in and how, and our own files.
RESERVED_FILES = (
    "/etc/default/ssh",
    "/etc/group",
    "/etc/hosts.deny",
    "/etc/nologin",
    "/etc/pam.d/sshd",
    "/etc/passwd",
    "/etc/shadow",
    "/run/nologin",
)
RESERVED_PREFIXES = (
    "/etc/ssh/",
    "/etc/systemd/system/capz-bastion",
    "/etc/systemd/system/ssh",
    "/home/capi/.ssh/",
    "/lib/systemd/system/ssh",
    "/usr/lib/systemd/system/ssh",
    "/usr/local/lib/capz-bastion/",
)

_Content = Annotated[str, Field(max_length=MOST_BYTES)]


class SecretKeyRef(Model):
    name: ObjectName = Field(description="The Secret, in the Bastion's namespace.")
    key: Annotated[str, Field(max_length=253, pattern=SECRET_KEY)] = Field(
        description="The key that holds the content."
    )


class FileSource(Model):
    secret: SecretKeyRef = Field(description="A change to this key replaces the VMs.")


class File(Model):
    constraints = (OneOf(("content", "contentFrom")),)

    path: Annotated[str, Field(max_length=255, pattern=FILE_PATH)] = Field(
        description="An absolute path."
    )
    content: _Content | None = Field(None, description="The text, written as it is.")
    content_from: FileSource | None = Field(None, description="Where to read the content.")
    permissions: Annotated[str, Field(max_length=4, pattern=FILE_MODE)] | None = Field(
        None, description="In quotes. Defaults to 0644, or to 0600 for content from a Secret."
    )
    owner: Annotated[str, Field(max_length=65, pattern=FILE_OWNER)] | None = Field(
        None, description="user or user:group, set after the packages. Defaults to root."
    )


class CloudInit(Model):
    packages: Annotated[
        list[Annotated[str, Field(max_length=200, pattern=PACKAGE)]], Field(max_length=100)
    ] = Field([], description="Installed as soon as the VM has a route out.")
    files: Annotated[list[File], Field(max_length=50)] = Field(
        [], description="Written before the packages are installed."
    )
    ca_certs: Annotated[list[_Content], Field(max_length=20)] = Field(
        [], description="PEM certificates for the system's trust store."
    )
    commands: Annotated[list[_Content], Field(max_length=50)] = Field(
        [], description="Shell commands, run once as root after the packages, in this order."
    )
