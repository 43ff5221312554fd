"""What the controller remembers of a cluster, in case its Bastion or the inventory disappears.

Like the inventory, this only says where to look. A restart loses it, and the marks in Azure then
take its place.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.inventory import AzureAccess, Inventory
from capz_bastion.planner.prune import in_removal_order
from capz_bastion.planner.recovery import with_entries
from capz_bastion.reconcile.node_logins import NodeLogins


@dataclass(slots=True)
class Hints:
    # The NSGs to look at beside those in the inventories, by their ID in lower case.
    security_groups: dict[str, str] = field(default_factory=dict)
    # Those of them in which we have seen or written a rule of ours.
    marked: frozenset[str] = frozenset()
    # The login of a Bastion that is gone.
    access: AzureAccess | None = None
    # Whether we have listed the cluster's NSGs, and looked for all of its marks. From then on we
    # know of everything that we create.
    searched: bool = False
    searched_marks: bool = False
    # The network resources that the last pass read, if it left steps for the next one.
    read_again: tuple[str, ...] = ()
    # Each Bastion's inventory as we know it, by its UID. As text it takes far less memory.
    _inventories: dict[str, str] = field(default_factory=dict)
    node_logins: NodeLogins = field(default_factory=NodeLogins, kw_only=True)

    def add_security_groups(self, nsg_ids: Iterable[str]) -> None:
        self.security_groups |= {nsg_id.lower(): nsg_id for nsg_id in nsg_ids}

    def note_read(self, bastions: Sequence[Bastion]) -> None:
        """Give all of the cluster's Bastions. Only our own writes make us forget an entry."""
        for uid in self._inventories.keys() - {bastion.uid for bastion in bastions}:
            gone = Inventory.model_validate_json(self._inventories.pop(uid))
            self.add_security_groups(security_groups_in(gone))
            self.access = gone.access
        for bastion in (bastion for bastion in bastions if bastion.has_inventory):
            stored = bastion.annotations[marks.RECORD]
            if self._inventories.setdefault(bastion.uid, stored) != stored:
                known = Inventory.model_validate_json(self._inventories[bastion.uid])
                whole = with_entries(bastion.inventory, known.entries)
                self._inventories[bastion.uid] = whole.encode()

    def note_written(self, bastion: Bastion) -> None:
        if bastion.has_inventory:
            self._inventories[bastion.uid] = bastion.annotations[marks.RECORD]
        else:
            self._inventories.pop(bastion.uid, None)

    def inventory_of(self, bastion: Bastion) -> Inventory | None:
        """The Bastion's own, with whatever it has lost since we last saw it."""
        if (text := self._inventories.get(bastion.uid)) is None:
            return None
        is_same = text == bastion.annotations.get(marks.RECORD)
        return bastion.inventory if is_same else Inventory.model_validate_json(text)


def security_groups_in(inventory: Inventory) -> list[str]:
    return [entry.id for entry in in_removal_order(inventory) if entry.ownership == "rules"]
