"""What installs the controller: Kubernetes manifests, RBAC, an Azure role and a clusterctl release.

The `manifests` command prints them, `doctor` checks a live install against them, and
templates/install is generated from them.
"""
