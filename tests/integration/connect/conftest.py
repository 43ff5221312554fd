import uuid
from contextlib import ExitStack

import pytest

from capz_bastion.install.manifests import ON_CALL
from tests.integration.connect.support import Person, bind
from tests.support.lab import eventually


@pytest.fixture
def hire(site, tmp_path):
    """Makes a person whose group has a role in every namespace. No other test has that name."""
    with ExitStack() as stack:

        def hire(name, role=ON_CALL):
            group = uuid.uuid4().hex
            bind(site.lab, role, {"kind": "Group", "name": group})
            name = f"{name}@{site.namespace}"
            person = stack.enter_context(Person(site, tmp_path / group[:6], name, [group]))
            stack.callback(lambda: eventually(lambda: not person.leftovers()))
            return person

        yield hire
