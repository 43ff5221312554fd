"""Choosing the clusters whose turn it is for a change that replaces hosts.

A Bastion that has had its turn carries an annotation until it is ready again. So the count of
clusters in a rollout is stored with them, and a restart of the controller can't lose it.
"""

from collections.abc import Container, Sequence

from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.sets.membership import Member


def next_turns(
    members: Sequence[Member],
    waiting: Sequence[Member],
    most: int,
    refused: Container[ClusterKey] = (),
) -> set[ClusterKey]:
    """Those of `waiting` that get the template now. At most `most` members may be unavailable.

    The clusters that have `refused` a write go last, so that they don't take every turn.
    """
    rolling = sum(member.bastion.is_rolling for member in members)
    unavailable = sum(map(is_unavailable, members))
    turns = set()
    unpaused = (member for member in waiting if not member.paused)
    for member in sorted(unpaused, key=lambda one: (one.key in refused, *_order(one))):
        bastion = member.bastion
        if bastion.is_rolling or not bastion.is_built:
            # It has nothing more to lose, and this change may be the fix.
            has_turn = True
        elif bastion.suspended:
            # It can't show whether the change works, so it waits until the others have.
            has_turn = not rolling
        elif is_unavailable(member):
            has_turn = rolling < most
            rolling += has_turn
        else:
            has_turn = unavailable < most
            rolling, unavailable = rolling + has_turn, unavailable + has_turn
        if has_turn:
            turns.add(member.key)
    return turns


def is_unavailable(member: Member) -> bool:
    """A cluster that never had a bastion, or whose own is suspended, holds up no rollout."""
    bastion = member.bastion
    has_lost_way_in = bastion.is_built and not (bastion.has_way_in or bastion.suspended)
    return bastion.is_rolling or has_lost_way_in


def _order(member: Member) -> tuple[bool, bool, bool]:
    """First those without a way in. Last those that are unlikely to report a success."""
    bastion = member.bastion
    return bastion.suspended, not is_unavailable(member), bastion.problem is not None
