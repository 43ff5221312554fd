"""Jump VMs that CAPZ builds from our Secret, AzureMachineTemplate and MachineDeployment.

Start at `strategy`. `bootstrap` and `cloud_init` make the Secrets, `manifests` the other objects,
`sizes` checks VM sizes and zones, `replicas` reads what runs now, and `rollout` replaces VMs.
"""
