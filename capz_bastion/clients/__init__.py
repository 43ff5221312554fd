"""The clients through which `reconcile` and the CLI reach Azure (azure/) and Kubernetes (kube/).

Azure's returns JSON, and Kubernetes's typed views. Both raise the errors of `capz_bastion.errors`,
and call a fence before each write, so that a controller that has lost its Lease can't write.
"""
