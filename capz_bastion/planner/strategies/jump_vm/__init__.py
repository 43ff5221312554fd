"""Jump VMs that CAPZ builds from our Secret, AzureMachineTemplate and MachineDeployment.

Start at `strategy`. `revisions` says what each VM is built from: `bootstrap` makes the Secrets out
of `cloud_init`, `additions` and `host_keys`, `manifests` the other objects, and `sizes` checks VM
sizes and zones. `replicas` reads what runs now. `rollout` and `renewal` replace VMs.
"""
