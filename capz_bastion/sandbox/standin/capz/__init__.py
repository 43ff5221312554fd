"""The stand-in for CAPZ: defaults, and the Azure resources of AzureClusters and AzureMachines."""
