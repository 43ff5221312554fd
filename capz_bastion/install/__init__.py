"""What installs the controller: Kubernetes manifests, RBAC, an Azure role, a chart and a release.

The `manifests` command prints them, `doctor` checks a live install against them, and
templates/install and templates/chart are generated from them.
"""
