"""A stand-in for the controllers of Cluster API and CAPZ, including their quirks.

It shares no code with the product, so that the two can't agree on a mistake. It has no MachineSets
(a MachineDeployment owns its Machines), no topology or machine pool controller, and no webhooks:
defaults arrive just after a write, and nothing is immutable.
"""

from capz_bastion.sandbox.standin.manager import StandIn

__all__ = ["StandIn"]
